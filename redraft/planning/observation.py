"""What a step planner sees of one step, over the G positions that the window has to fill."""

from functools import lru_cache
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from redraft.backbones import Backbone
from redraft.decoding.view import View
from redraft.diffusion.ids import is_among
from redraft.diffusion.sampling import Streams

FEATURES = 14
# Wider hidden states go through a fixed random projection, or one trajectory of an 8B model would
# take 67 MB.
WIDEST = 128


@lru_cache(maxsize=4)
def _projection(width: int, device: torch.device) -> Tensor:
    """``[width, WIDEST]`` random signs, from the hash that no release of torch can change."""
    draws = Streams.of(0, range(width), device).uniform(WIDEST, "projection")
    return (draws - 0.5).sign().float() / width**0.5


def _narrowed(hidden: Tensor) -> Tensor:
    normalised = F.layer_norm(hidden.float(), hidden.shape[-1:])
    width = hidden.shape[-1]
    return normalised if width <= WIDEST else normalised @ _projection(width, hidden.device)


def state_size(backbone: Backbone) -> int:
    """The width of a backbone's states in an observation."""
    mask = torch.full((1, 1), backbone.noise.mask_id, device=backbone.device)
    return min(backbone.hidden(mask).shape[-1], WIDEST)


class Observation(NamedTuple):
    """One row a decision. The states are in half precision, as they are stored.

    Attributes:
        hidden, features: ``[B, G, H]`` and ``[B, G, FEATURES]``.
        rank: ``[B, G]``, each position's place under the base order, from 0.
        eligible: ``[B, G]``.
        places: ``[B, G]``, where in the window each position lies.
        share: ``[B]``, how many positions the base order would reveal.
    """

    hidden: Tensor
    features: Tensor
    rank: Tensor
    eligible: Tensor
    places: Tensor
    share: Tensor

    @classmethod
    def of(cls, view: View, preferred: Tensor) -> Self:
        """``preferred``, ``[B, L]``, is the base order's own choice, which ranks first."""
        assert view.certainty is not None
        state, step = view.reader.state, view.step
        own_gaps = state.editable.sum(1, keepdim=True).clamp(min=1)
        gaps = int(own_gaps.max()) if state.frame.infills else state.editable.shape[1]
        places = state.editable.byte().argsort(dim=1, descending=True, stable=True)[:, :gaps]
        eligible = view.eligible.gather(1, places)
        by_score = view.scores.nan_to_num().argsort(descending=True, stable=True).argsort()
        tier = 2 - view.eligible.long() - preferred.long()
        rank = (tier * tier.shape[1] + by_score).gather(1, places).argsort().argsort()
        count = eligible.sum(1, keepdim=True).clamp(min=1)
        share = preferred.sum(1, keepdim=True).clamp(min=1)
        shown = F.pad(~state.masked, (1, 1), value=True)
        ends = is_among(view.tokens, view.backbone.codec.end_ids)
        odds, entropy = view.certainty
        own = (
            odds.sigmoid(),
            odds.clamp(-10, 10) / 5,
            entropy / 2,
            ends,
            shown[:, :-2],
            shown[:, 2:],
        )
        columns = [
            *(feature.gather(1, places) for feature in own),
            torch.arange(gaps, device=places.device) / own_gaps,
            eligible.cumsum(1) / count,
            rank / count,
            rank < share,
            state.masked.sum(1, keepdim=True) / own_gaps,
            share / count,
            torch.full_like(count, step.steps_left).reciprocal() * 2,
            (eligible.cumsum(1) / share).clamp(max=4) / 2,
        ]
        features = torch.stack([column.float().expand(places.shape) for column in columns], -1)
        states = _narrowed(view.hidden)
        hidden = states.new_zeros(*places.shape, states.shape[1]).masked_scatter(
            eligible[..., None], states
        )
        return cls(hidden.half(), features.half(), rank, eligible, places, share[:, 0])

    def marks(self, chosen: Tensor, length: int) -> Tensor:
        """``[B, G]`` choices as marks in windows of this ``length``."""
        return chosen.new_zeros(len(chosen), length).scatter_(1, self.places, chosen)

    def rows(self, index: Tensor) -> Self:
        """These decisions of it."""
        return type(self)(*(part[index] for part in self))
