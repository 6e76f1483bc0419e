"""The step planner's network, and the choice that it stands for.

A step first draws how many positions to reveal, and then picks them one after another. Position i
has the score

    -SLOPE * rank_i / share + own_i + sum over the picked j of pair_ij,

where pair_ij = table[place_i - place_j] + query_i . key_j. All learned terms start at zero, so an
untrained planner makes its base order's choice.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from redraft.diffusion.sampling import Streams
from redraft.planning.observation import FEATURES, Observation
from redraft.settings import Size, settings

SLOPE = 2.0
# The counts on offer, as multiples of the schedule's, and how far each starts behind that one.
PACES, PACE_PRIOR = (1.0, 0.5, 0.75, 1.5, 2.0), (0.0, -2.5, -2.0, -2.0, -2.5)
_REACH, _PAIR_SIZE = 4, 8
# Adam moves a weight by about the learning rate a step, and these few must move by whole nats.
_TABLE_GAIN = 10.0


@settings
class StepArchitecture:
    """``width`` is that of the two hidden layers. With ``paces``, it chooses how many to reveal."""

    width: Size = 64
    paces: bool = True


class Choice(NamedTuple):
    """``pace``, ``[B]``, indexes ``PACES``. ``picks``, ``[B, K]``, are in turn, and then -1."""

    pace: Tensor
    picks: Tensor

    def marks(self, seen: Observation, length: int) -> Tensor:
        """``[B, length]``, true at the picked places of the windows."""
        places = seen.places.gather(1, self.picks.clamp(min=0)).masked_fill(self.picks < 0, length)
        return seen.eligible.new_zeros(len(places), length + 1).scatter_(1, places, True)[
            :, :length
        ]


class Preferences(NamedTuple):
    """``paces`` ``[B, 5]``, ``scores`` ``[B, G]``, ``queries`` and ``keys`` ``[B, G, R]``."""

    paces: Tensor
    scores: Tensor
    queries: Tensor
    keys: Tensor


class StepNetwork(nn.Module):
    """An MLP on each position, which also sees the mean of all of them."""

    def __init__(self, architecture: StepArchitecture, hidden_size: int) -> None:
        super().__init__()
        self.architecture, self.hidden_size, width = architecture, hidden_size, architecture.width
        self.states, self.features = nn.Linear(hidden_size, width), nn.Linear(FEATURES, width)
        self.own, self.context = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.score, self.pace = nn.Linear(width, 1), nn.Linear(width, len(PACES))
        self.query, self.key = nn.Linear(width, _PAIR_SIZE), nn.Linear(width, _PAIR_SIZE)
        self.table = nn.Parameter(torch.zeros(2 * _REACH + 1))
        for layer in (self.score, self.pace, self.query):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, seen: Observation) -> Preferences:
        dtype = self.table.dtype
        weights = (seen.eligible / seen.eligible.sum(1, keepdim=True).clamp(min=1))[..., None].to(
            dtype
        )
        x = F.gelu(self.states(seen.hidden.to(dtype)) + self.features(seen.features.to(dtype)))
        x = F.gelu(self.own(x) + self.context((weights * x).sum(1, keepdim=True)))
        paces = self.pace((weights * x).sum(1)).float()
        paces = paces + paces.new_tensor(PACE_PRIOR)
        if not self.architecture.paces:
            paces = F.pad(paces[:, :1], (0, len(PACES) - 1), value=-1e9)
        scores = self.score(x)[..., 0].float() - SLOPE * seen.rank / seen.share[:, None]
        return Preferences(paces, scores, self.query(x).float(), self.key(x).float())

    def _pairs(self, seen: Observation, liked: Preferences, picks: Tensor) -> Tensor:
        """``[B, K, G]``, what each of ``[B, K]`` picks adds to the score of every position."""
        distance = seen.places[:, None] - seen.places.gather(1, picks)[..., None]
        near = self.table.float()[distance.clamp(-_REACH, _REACH) + _REACH] * (
            distance.abs() <= _REACH
        )
        return (
            _TABLE_GAIN * near + liked.keys.take_along_dim(picks[..., None], 1) @ liked.queries.mT
        )

    def choose(
        self, seen: Observation, noise: Streams | None = None, label: object = None
    ) -> Choice:
        """The best choice, or with ``noise`` a draw. The same ``label`` gives the same draw."""
        liked, free = self(seen), seen.eligible

        def best(scores: Tensor, turn: int) -> Tensor:
            if noise is not None:
                scores = (
                    scores
                    - (-noise.uniform(scores.shape[1], label, turn).clamp(min=1e-300).log()).log()
                )
            return scores.argmax(1, keepdim=True)

        pace = best(liked.paces, -1)[:, 0]
        counts = (
            (seen.share * liked.paces.new_tensor(PACES)[pace])
            .round()
            .clamp(min=1)
            .minimum(free.sum(1))
        )
        scores, picks = liked.scores, []
        for turn in range(int(counts.max())):
            pick = best(scores.masked_fill(~free, -torch.inf), turn)
            scores, free = (
                scores + self._pairs(seen, liked, pick)[:, 0],
                free.scatter(1, pick, False),
            )
            picks.append(pick.masked_fill(counts[:, None] <= turn, -1))
        return Choice(pace, torch.cat(picks, 1))

    def log_probability(self, seen: Observation, choice: Choice) -> Tensor:
        """``[B]``, of drawing just this choice."""
        liked, picks = self(seen), choice.picks.clamp(min=0)
        pairs, made = self._pairs(seen, liked, picks), choice.picks >= 0
        taken = F.one_hot(picks, seen.rank.shape[1]) * made[..., None]
        free = seen.eligible[:, None] & (taken.cumsum(1) - taken == 0)
        scores = (liked.scores[:, None] + pairs.cumsum(1) - pairs).masked_fill(~free, -1e9)
        positions = (scores.log_softmax(-1) * taken).sum((1, 2))
        return positions + liked.paces.log_softmax(-1).gather(1, choice.pace[:, None])[:, 0]
