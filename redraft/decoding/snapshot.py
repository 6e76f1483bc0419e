"""A window while it is being denoised, for a person to look at."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from redraft.backbones.codec import Codec
from redraft.decoding.state import State

MASK = "░"


@dataclass(frozen=True)
class Snapshot:
    """``text`` has a ░ for each mask, and leaves out special tokens."""

    text: str
    tokens: list[int]
    forwards: int

    def __str__(self) -> str:
        return self.text

    @classmethod
    def of(cls, codec: Codec, window: list[int], forwards: int) -> Self:
        if codec.mask_id not in window:
            return cls(codec.text(window), window, forwards)
        ids, pieces = list[int](), []
        for is_mask, run in groupby(window, codec.mask_id.__eq__):
            if is_mask:
                pieces += [MASK for _ in run]
            else:
                begin = len(ids)
                ids += (id_ for id_ in run if id_ not in codec.special_ids)
                pieces.append(codec.continuation(ids, begin, len(ids)))
        return cls("".join(pieces), window, forwards)


def snapshots(codec: Codec, states: Iterable[State], length: int) -> Iterator[Snapshot]:
    """Of one window: what each forward pass has led to, by the time of the next."""
    for forwards, since in groupby(states, lambda state: int(state.forwards[0])):
        *_, state = since
        if forwards:
            yield Snapshot.of(codec, state.tokens[0, :length].tolist(), forwards)
