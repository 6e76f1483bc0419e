"""Candidate openings: sets of positions that the first step could reveal."""

from typing import Literal

import torch
from torch import Tensor

from redraft.decoding.orders import Annealed, Confidence, Order
from redraft.decoding.view import View
from redraft.settings import Size, settings

PAPER_ANNEALING = 3.0
RANDOM_EVERY = 8


def marks_of(positions: Tensor, length: int) -> Tensor:
    """``[..., K]`` positions as ``[..., length]`` marks."""
    marks = positions.new_zeros(*positions.shape[:-1], length, dtype=torch.bool)
    return marks.scatter_(-1, positions, True)


def _end_tokens_last(view: View, scores: Tensor) -> Tensor:
    ending = torch.isin(view.tokens, view.tokens.new_tensor(view.backbone.codec.end_ids))
    return scores.masked_fill(ending, -torch.inf)


class TextFirst(Order):
    """An opening of the most confident positions that would get no end token."""

    def choose(self, view: View) -> Tensor:
        return view.top(_end_tokens_last(view, view.scores_under(Confidence())))


def _heuristic_scores(view: View) -> Tensor:
    """``[B, 5, L]``: the sampler's own order, leftmost, text first, annealed, plain confidence."""
    end_ids = view.backbone.codec.end_ids
    confidence = view.scores_under(Confidence())
    scores = [
        view.order.choose(view) * 1e9 + view.scores,
        torch.zeros_like(confidence),
        _end_tokens_last(view, confidence),
        view.scores_under(Annealed(Confidence(), PAPER_ANNEALING, end_ids)),
        confidence,
    ]
    return torch.stack(scores, 1)


@settings
class Pool:
    """How to draw a prompt's candidates.

    ``random`` is the paper's pool. ``mixed`` starts with the openings of five heuristics, the
    sampler's own first. The rest recombine the positions that those rank highest, but for every
    eighth, which is random.
    """

    kind: Literal["random", "mixed"] = "mixed"
    size: Size = 16

    def openings(self, view: View) -> Tensor:
        """``[B, size, K]`` ascending positions. A smaller pool is the start of a larger one."""
        count, width = view.step.reveals, view.step.end
        keys = view.streams.uniform(self.size * width, "openings").unflatten(1, (self.size, width))
        if self.kind == "mixed":
            scores = _heuristic_scores(view)[..., :width]
            ranks = scores.argsort(descending=True, stable=True).argsort()
            weights = (-2.0 * ranks.double() / count).exp().amax(1, keepdim=True)
            guided = torch.arange(1, self.size + 1, device=keys.device) % RANDOM_EVERY > 0
            # The largest keys are a draw without replacement, in proportion to the weights.
            keys = keys.log() / weights.where(guided[:, None], 1.0)
            keys[:, : ranks.shape[1]] = -ranks[:, : self.size]
        return keys.topk(count).indices.sort().values
