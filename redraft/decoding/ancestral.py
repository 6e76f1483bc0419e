"""GIDD's ancestral sampler, without its dense posterior.

From time t to s < t, the reverse kernel at a position that holds z is a mixture. With
probability w = b(z) / q_t(z) it is redrawn from q_s, and otherwise it stays, where

    q_t(v) = a_t p(v) + n_t(v),    b(z) = n_t(z) - (a_t / a_s) n_s(z),

p is the model's prediction, a the share of kept tokens and n the noise mass. Since
w <= b(z) / n_t(z), one uniform draw rules out most positions before any logit is computed.
"""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

from redraft.decoding.frame import Frame
from redraft.decoding.sampler import Sampler
from redraft.decoding.state import State, rows_with
from redraft.sampling import categorical
from redraft.settings import settings

# At t = 1 no data is left, and the kernel is 0 / 0.
FIRST_TIME = 1 - 1e-4


def reverse_step(state: State, t: float, s: float, number: int) -> State:
    """Sample z_s given z_t, exactly. A row with no position in question costs no forward pass."""
    backbone, tokens = state.frame.backbone, state.tokens
    noise = backbone.noise
    now, then = torch.tensor([t, s], dtype=torch.float64, device=tokens.device)
    kept_now, kept_then = noise.mixture(now).data, noise.mixture(then).data
    mass = noise.mass(tokens, now)
    leaving = mass - kept_now / kept_then * noise.mass(tokens, then)

    def draws(purpose: str) -> Tensor:
        return state.frame.streams.uniform(tokens.shape[1], "ancestral", purpose, number)

    gate = draws("gate")
    doubtful = gate * mass < leaving
    rows = rows_with(doubtful)
    if len(rows) == 0:
        return state
    hidden = state.frame[rows].hidden(tokens[rows], t, doubtful[rows])
    current, token_draws = tokens[doubtful], draws("token")[doubtful]
    clean, belief = torch.empty_like(current), torch.empty_like(token_draws)
    for chunk, logits in backbone.predictions(hidden):
        clean[chunk] = categorical(logits, token_draws[chunk])
        belief[chunk] = logits.softmax(-1).gather(1, current[chunk, None])[:, 0]
    redrawn = gate[doubtful] * (kept_now * belief + mass[doubtful]) < leaving[doubtful]
    # A draw from q_s is a draw from p, noised to time s.
    fresh = noise.corrupt(clean, then, draws("noise")[doubtful])
    tokens = tokens.masked_scatter(doubtful, fresh.where(redrawn, current))
    return state.written(rows, tokens[rows], number)


@settings
class Ancestral(Sampler):
    """Runs the reverse process on an even grid of times that ends at 0, where no noise is left."""

    def run(self, frame: Frame) -> Iterator[State]:
        length, steps = self.shape
        state = State.masked(frame, length)
        times = [FIRST_TIME * (1 - step / steps) for step in range(steps + 1)]
        for number, (t, s) in enumerate(pairwise(times)):
            state = reverse_step(state, t, s, number)
            yield state
