"""The one use that correction has for a token that is only part of a character."""

from functools import lru_cache

import torch
from torch import Tensor

from redraft.backbones.codec import BROKEN_CHARACTER, Codec
from redraft.decoding.reader import Positions

# A character has four bytes at most, so its other parts lie this near.
_REACH = 3


@lru_cache(maxsize=4096)
def _menders(
    codec: Codec, left: tuple[int, ...], current: int, right: tuple[int, ...]
) -> list[int]:
    """The fragments that leave fewer broken characters than ``current``, or any word, does."""

    def broken(*ids: int) -> int:
        return codec.decode(ids).count(BROKEN_CHARACTER)

    least = min(broken(*left, current, *right), broken(*left) + broken(*right))
    if least == 0:
        return []
    return [id_ for id_ in codec.fragment_ids if broken(*left, id_, *right) < least]


def completing_fragments(codec: Codec, tokens: Tensor, editable: Positions) -> Tensor:
    """``[2, M]``: an ``editable`` position's number, and an id that ends a character there."""
    pairs, first = [], 0
    for row, marks, count in zip(
        tokens.tolist(), editable.mask.tolist(), editable.counts, strict=True
    ):
        if not codec.fragment_ids.isdisjoint(row) and BROKEN_CHARACTER in codec.decode(row):
            for number, at in enumerate((i for i, marked in enumerate(marks) if marked), first):
                left, right = row[max(0, at - _REACH) : at], row[at + 1 : at + 1 + _REACH]
                if not codec.fragment_ids.isdisjoint(left[-1:] + right[:1]):
                    ids = _menders(codec, tuple(left), row[at], tuple(right))
                    pairs += [(number, id_) for id_ in ids]
        first += count
    return torch.tensor(pairs, dtype=torch.long, device=tokens.device).reshape(-1, 2).T
