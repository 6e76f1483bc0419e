"""What a sampler yields after each step."""

from dataclasses import dataclass

import torch
from torch import Tensor

from redraft.decoding.frame import Frame


@dataclass(frozen=True)
class State:
    """A batch part of the way through denoising.

    Attributes:
        tokens: the ``[B, L]`` windows.
        revealed_at: ``[B, L]``, the step that gave each position its token; -1 while masked.
        forwards: ``[B]``, the forward passes that each row has cost.
    """

    frame: Frame
    tokens: Tensor
    revealed_at: Tensor
    forwards: Tensor

    @classmethod
    def masked(cls, frame: Frame, length: int) -> "State":
        tokens = frame.masked_window(length)
        return cls(frame, tokens, torch.full_like(tokens, -1), torch.zeros_like(frame.start))

    def __getitem__(self, rows: Tensor) -> "State":
        return State(
            self.frame[rows], self.tokens[rows], self.revealed_at[rows], self.forwards[rows]
        )

    def written(self, rows: Tensor, tokens: Tensor, step: int) -> "State":
        """After one forward pass, which gave ``rows`` these ``[len(rows), L]`` windows."""
        tokens = self.tokens.index_copy(0, rows, tokens)
        revealed_at = self.revealed_at.masked_fill(tokens != self.tokens, step)
        forwards = self.forwards.index_add(0, rows, torch.ones_like(rows))
        return State(self.frame, tokens, revealed_at, forwards)


def rows_with(positions: Tensor) -> Tensor:
    """The rows of a ``[B, L]`` mask that have a position set: the others need no forward pass."""
    return positions.any(1).nonzero()[:, 0]
