"""The step planner's network, and the choice that it stands for.

Positions take turns in the base order's ranking. Position i is revealed with the log odds

    prior_i + own_i + the sum, over each j revealed before it, of pair_ij,
    pair_ij = table[place_i - place_j] + query_i . key_j.

The prior is positive for the positions that the base order would reveal, and all else starts at
zero. So an untrained planner makes its base order's choice, and a trained one chooses how many too.
The pair terms let it keep apart what must not be revealed together, such as the two of "of of".
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from redraft.planning.observation import FEATURES, Observation
from redraft.settings import Size, settings

SLOPE, LEAST_PRIOR = 4.0, -4.0
_OFFSETS, _PAIR_SIZE = (-3, -2, -1, 1, 2, 3), 8
# Adam moves a weight by about the learning rate a step, and the scores must move by whole nats.
_OWN_GAIN, _TABLE_GAIN = 2.0, 10.0


@settings
class StepArchitecture:
    """``width`` is that of the network's two hidden layers."""

    width: Size = 64


class Preferences(NamedTuple):
    """``own`` is ``[B, G]``, with the prior in it. ``queries`` and ``keys`` are ``[B, G, R]``."""

    own: Tensor
    queries: Tensor
    keys: Tensor


class StepNetwork(nn.Module):
    """An MLP on each position, which also sees the mean of all of them."""

    def __init__(self, architecture: StepArchitecture, hidden_size: int) -> None:
        super().__init__()
        self.architecture, self.hidden_size, width = architecture, hidden_size, architecture.width
        self.states, self.features = nn.Linear(hidden_size, width), nn.Linear(FEATURES, width)
        self.own, self.context = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.score = nn.Linear(width, 1)
        self.query, self.key = nn.Linear(width, _PAIR_SIZE), nn.Linear(width, _PAIR_SIZE)
        self.table = nn.Parameter(torch.zeros(len(_OFFSETS)))
        for layer in (self.score, self.query):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, seen: Observation) -> Preferences:
        dtype, share = self.table.dtype, seen.share[:, None]
        weights = (seen.eligible / seen.eligible.sum(1, keepdim=True).clamp(min=1)).to(dtype)
        x = F.gelu(self.states(seen.hidden.to(dtype)) + self.features(seen.features.to(dtype)))
        x = F.gelu(self.own(x) + self.context(weights[:, None] @ x))
        prior = (SLOPE * (share - 0.5 - seen.rank) / share).clamp(min=LEAST_PRIOR)
        queries = self.query(x).float() / share[..., None]
        return Preferences(
            prior + _OWN_GAIN * self.score(x)[..., 0].float(), queries, self.key(x).float()
        )

    def _log_odds(self, seen: Observation, liked: Preferences, chosen: Tensor) -> Tensor:
        """``[B, G]``, of each position, given which of those before it are ``chosen``."""
        keys = (liked.keys * chosen[..., None]).take_along_dim(seen.rank.argsort()[..., None], 1)
        earlier = (keys.cumsum(1) - keys).take_along_dim(seen.rank[..., None], 1)
        log_odds = liked.own + (liked.queries * earlier).sum(-1)
        for offset, term in zip(_OFFSETS, self.table.float(), strict=True):
            places, rank, taken = (x.roll(offset, 1) for x in (seen.places, seen.rank, chosen))
            is_pair = taken & (seen.places - places == offset) & (rank < seen.rank)
            log_odds = log_odds + _TABLE_GAIN * term * is_pair
        return log_odds

    def choose(self, seen: Observation, draws: Tensor | None = None) -> Tensor:
        """``[B, G]``, true at the likelier choices, or at a sample given uniform ``draws``.

        All positions decide at once, again and again. Each pass settles at least one more turn,
        so the first that changes nothing is the result of taking turns, and as a rule comes soon.
        """
        liked, chosen = self(seen), torch.zeros_like(seen.eligible)
        bar = 0.0 if draws is None else draws.logit()
        while True:
            before, chosen = chosen, seen.eligible & (self._log_odds(seen, liked, chosen) > bar)
            if torch.equal(before, chosen):
                return chosen

    def log_probability(self, seen: Observation, chosen: Tensor) -> Tensor:
        """``[B]``, of drawing just this choice."""
        log_odds = self._log_odds(seen, self(seen), chosen)
        return (F.logsigmoid(log_odds.where(chosen, -log_odds)) * seen.eligible).sum(1)
