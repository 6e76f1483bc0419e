"""The one use that correction has for a token that is only part of a character."""

from functools import lru_cache

import torch
from torch import Tensor

from redraft.backbones.codec import BROKEN_CHARACTER, Codec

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


def completing_fragments(
    codec: Codec, windows: list[list[int]], editable: list[list[int]]
) -> list[tuple[int, int]]:
    """Pairs of an ``editable`` position, counted through all windows, and an id that mends it."""
    pairs = []
    for number, (row, marks) in enumerate(zip(windows, editable, strict=True)):
        if not codec.fragment_ids.isdisjoint(row) and BROKEN_CHARACTER in codec.decode(row):
            for at in (at for at, marked in enumerate(marks) if marked):
                left, right = row[max(0, at - _REACH) : at], row[at + 1 : at + 1 + _REACH]
                if not codec.fragment_ids.isdisjoint(left[-1:] + right[:1]):
                    ids = _menders(codec, tuple(left), row[at], tuple(right))
                    pairs += [(number * len(row) + at, id_) for id_ in ids]
    return pairs


def rule_out(
    logits: Tensor, unwritable: Tensor, positions: Tensor, completions: list[tuple[int, int]]
) -> None:
    """In the ``[N, V]`` logits of ``[N]`` positions, ban the ``unwritable`` ids but for those."""
    if not completions:
        logits.index_fill_(1, unwritable, -torch.inf)
        return
    places, ids = positions.new_tensor(completions).T
    rows, pairs = (positions[:, None] == places).nonzero().T
    spared = logits[rows, ids[pairs]]
    logits.index_fill_(1, unwritable, -torch.inf)[rows, ids[pairs]] = spared
