"""The state of a batch between two steps, and the one loop that runs every step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from redraft.decoding.frame import Frame
from redraft.errors import RedraftError

# What ``State.faults`` can hold, besides 0.
BACKBONE_FAULT, ORDER_FAULT = 1, 2
_FAULTS = {
    BACKBONE_FAULT: "The backbone gave NaN or infinity on example {}. Check its weights, or try "
    "backbone.dtype=float32.",
    ORDER_FAULT: "sampler.order gave a score of NaN on example {}. The mask's logit is minus "
    "infinity, so p * log(p) is NaN there: torch.special.entr avoids that.",
}


@dataclass(frozen=True)
class State:
    """A batch after ``number`` of its ``total`` steps. It holds no model.

    Attributes:
        tokens: the ``[B, L]`` windows.
        masked: ``[B, L]``, true where a position has no token yet.
        editable: ``[B, L]``, true where a step may write. The rest of the window was given.
        reveals: ``[B, total]``, how many positions the schedule reveals in each row and step.
        most_reveals: the largest of those in each step.
        revealed_at: ``[B, L]``, the step that gave each position its token, or -1.
        forwards: ``[B]``, the forward passes that each row has cost.
        faults: ``[B]``, above 0 once a row has met a NaN. It is read when the loop ends, so
            that no step waits for the device to find out.
        tally: ``[B]``, a count that a sampler carries from one step to the next.
        on_schedule: whether every row has revealed just what the schedule says, so that the
            masks can be counted without asking the device.
    """

    frame: Frame
    tokens: Tensor
    masked: Tensor
    editable: Tensor
    reveals: Tensor
    revealed_at: Tensor
    forwards: Tensor
    faults: Tensor
    tally: Tensor
    total: int
    number: int = 0
    most_reveals: tuple[int, ...] = ()
    on_schedule: bool = False

    @classmethod
    def start(
        cls, frame: Frame, window: Tensor, masked: Tensor, editable: Tensor, total: int
    ) -> Self:
        """Before the first of ``total`` steps. All three tensors are ``[B, L]``."""
        reveals, never = window.new_zeros(len(window), total), torch.full_like(window, -1)
        zeros = torch.zeros_like(frame.start)
        return cls(frame, window, masked, editable, reveals, never, zeros, zeros, zeros, total)

    def __getitem__(self, rows: Tensor) -> Self:
        batched: dict[str, Any] = {
            k: v for k, v in vars(self).items() if isinstance(v, Tensor | Frame)
        }
        taken = replace(self, **{name: value[rows] for name, value in batched.items()})
        cache = taken.frame.cache and replace(taken.frame.cache, is_shared=True)
        return replace(taken, frame=replace(taken.frame, cache=cache))

    def with_rows(self, rows: Tensor, part: "State") -> Self:
        """With ``part``, which was taken from its ``[N]`` ``rows``, put back."""
        merged: dict[str, Any] = {
            name: value.index_copy(0, rows, getattr(part, name))
            for name, value in vars(self).items()
            if isinstance(value, Tensor)
        }
        return replace(self, **merged)

    def advance(self, tokens: Tensor, masked: Tensor) -> Self:
        """After a step that leaves these ``[B, L]`` windows. It may reveal, revise or remask."""
        written = self.revealed_at.masked_fill(tokens != self.tokens, self.number)
        return replace(
            self,
            tokens=tokens,
            masked=masked,
            revealed_at=written.masked_fill(masked, -1),
            number=self.number + 1,
        )

    def flagged(self, rows: Tensor, fault: int) -> Self:
        """With ``fault`` noted for the ``[B]`` marked rows, unless they have an earlier one."""
        return replace(self, faults=self.faults.masked_fill(rows & (self.faults == 0), fault))

    def check(self) -> None:
        """Raise the fault of the first row that has one."""
        if self.faults.any():
            row = int(self.faults.nonzero()[0])
            example = self.frame.ids[int(self.frame.rows[row])]
            raise RedraftError(_FAULTS[int(self.faults[row])].format(example))


def decode(step: Callable[[State], State], state: State) -> Iterator[State]:
    """Yield the state after every step. Denoising, correction and rollouts all run here."""
    while state.number < state.total:
        state = step(state)
        if state.number == state.total:
            state.check()
        yield state
