"""Candidate openings: sets of positions that the first step could reveal."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from redraft.decoding.orders import Annealed, Confidence, View
from redraft.settings import settings

PAPER_ANNEALING = 3.0


def positions_of(chosen: Tensor, size: int) -> Tensor:
    """``[..., L]`` marks, ``size`` in each row, as ascending positions ``[..., size]``."""
    return chosen.nonzero()[:, -1].view(*chosen.shape[:-1], size)


def marks_of(positions: Tensor, length: int) -> Tensor:
    """The inverse of ``positions_of``."""
    marks = positions.new_zeros(*positions.shape[:-1], length, dtype=torch.bool)
    return marks.scatter_(-1, positions, True)


@settings
class Pool:
    """How to draw a prompt's candidates.

    ``random`` is the paper's pool. ``mixed`` starts with the openings of four heuristics: the
    sampler's own order, the leftmost positions, annealed confidence and plain confidence. Three
    in four of the rest recombine the positions that those rank highest, and the others are random.
    """

    kind: Literal["random", "mixed"] = "mixed"
    size: PositiveInt = 32

    def openings(self, view: View) -> Tensor:
        """``[B, size, K]`` ascending positions. A smaller pool is the start of a larger one."""
        count, width = view.step.reveals, view.step.end
        keys = view.streams.uniform(self.size * width, "openings").unflatten(1, (self.size, width))
        if self.kind == "random":
            return keys.topk(count).indices.sort().values

        annealed = Annealed(Confidence(), PAPER_ANNEALING, view.backbone.codec.end_ids)
        scores = [view.scores, torch.zeros_like(view.scores)]
        scores += [view.scores_under(order) for order in (annealed, Confidence())]
        ranks = torch.stack(scores, 1)[..., :width].argsort(descending=True, stable=True).argsort()
        # A position's chance falls with its best rank: the Gumbel trick, in its exponential form.
        liking = (-ranks / count).double().exp().sum(1, keepdim=True)
        guided = torch.arange(self.size, device=keys.device) % 4 != 3
        keys = keys.log() / liking.where(guided[:, None], 1.0)
        heuristics = min(len(scores), self.size)
        keys[:, :heuristics] = -ranks[:, :heuristics]
        keys[:, 0] = view.order.choose(view)[:, :width]
        return keys.topk(count).indices.sort().values
