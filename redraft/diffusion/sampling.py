"""Random draws that belong to an example, and never to its batch, rank or device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from redraft.hashing import seed_from

# SplitMix64's constants, as signed 64-bit integers.
_GAMMA = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64), (31, 1))


def _key_of(*label: object) -> int:
    return seed_from(*label)


# What torch.compiler.assume_constant_result does, without its two seconds of imports.
_key_of._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _shift_right(bits: Tensor, by: int) -> Tensor:
    return (bits >> by) & ((1 << (64 - by)) - 1)


@dataclass(frozen=True)
class Streams:
    """One counter-based random stream a row.

    A draw is a hash of (row key, label, column). Torch's generators cannot do this: they have
    one state for a whole batch, and give different numbers on a CPU and a GPU.
    """

    keys: Tensor

    @classmethod
    def of(cls, seed: int, ids: Sequence[object], device: torch.device | str = "cpu") -> "Streams":
        """The streams of the examples ``ids`` in the run with this ``seed``."""
        return cls(torch.tensor([seed_from(seed, id_) for id_ in ids], device=device))

    def __getitem__(self, rows: Tensor) -> "Streams":
        return Streams(self.keys[rows])

    def uniform(self, columns: int, *label: object) -> Tensor:
        """``[B, columns]`` float64 draws in [0, 1). The same ``label`` gives the same draws."""
        counters = torch.arange(1, columns + 1, device=self.keys.device) * _GAMMA
        bits = (self.keys ^ _key_of(*label))[:, None] + counters
        for shift, multiplier in _ROUNDS:
            bits = (bits ^ _shift_right(bits, shift)) * multiplier
        return _shift_right(bits, 11).double() * 2.0**-53


def _invert(weights: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    """Where ``[N, 1]`` draws fall among ``[N, K]`` weights, and how far into that weight."""
    upper = weights.cumsum(-1, dtype=torch.float64)
    target = draws * upper[:, -1:]
    index = torch.searchsorted(upper, target, right=True)
    share = 1 - (upper.gather(1, index) - target) / weights.gather(1, index)
    return index, share.clamp(0, 1 - 2**-53)


def _nucleus(weights: Tensor, top_p: float) -> Tensor:
    """``[N, V]`` probabilities, with zeros outside the fewest ids that have ``top_p`` together."""
    falling = weights.sort(descending=True).values
    count = (falling.cumsum(-1, dtype=torch.float64)[:, :-1] < top_p).sum(-1, keepdim=True)
    return weights * (weights >= falling.gather(1, count))


def categorical(
    logits: Tensor, draws: Tensor, temperature: float = 1.0, top_p: float = 1.0
) -> Tensor:
    """Sample ``[N]`` ids from softmax(``logits`` / temperature), given ``[N]`` uniform draws.

    The cumulative distribution is float64, since lower precision drops the tail and flatters
    generative perplexity. It is inverted over blocks of ids and then within one, so that no
    float64 tensor is as wide as the vocabulary. Temperature 0 is the argmax.
    """
    if temperature == 0:
        return logits.argmax(-1)
    weights = (logits if temperature == 1 else logits.float() / temperature).softmax(
        -1, torch.float32
    )
    weights = _nucleus(weights, top_p) if top_p < 1 else weights
    size = math.isqrt(weights.shape[1])
    blocks = F.pad(weights, (0, -weights.shape[1] % size)).unflatten(1, (-1, size))
    block, share = _invert(blocks.sum(-1), draws[:, None])
    within, _ = _invert(blocks.take_along_dim(block[..., None], 1)[:, 0], share)
    return (block * size + within)[:, 0]


def log_odds(logits: Tensor, tokens: Tensor) -> Tensor:
    """log p / (1 - p) of ``[N]`` tokens under ``[N, V]`` logits.

    It ranks as p does, but still separates two probabilities that both round to one.
    """
    others = logits.scatter(1, tokens[:, None], -torch.inf)
    return logits.gather(1, tokens[:, None])[:, 0] - others.logsumexp(-1)


def top_positions(scores: Tensor, eligible: Tensor, count: int | Tensor) -> Tensor:
    """Mark the best eligible positions of ``[B, L]``: ``count``, or ``[B, 1]`` counts, a row.

    Ties go to the leftmost.
    """
    finite = scores.double().nan_to_num().masked_fill(~eligible, -torch.inf)
    ranked = finite.argsort(dim=-1, descending=True, stable=True)
    best = (torch.arange(ranked.shape[-1], device=ranked.device) < count).expand_as(ranked)
    return torch.empty_like(eligible).scatter_(-1, ranked, best) & eligible
