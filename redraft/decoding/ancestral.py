"""GIDD's ancestral sampler, without its dense posterior.

From time t to s < t, the reverse kernel at a position that holds z is a mixture. With
probability w = b(z) / q_t(z) it is redrawn from q_s, and otherwise it stays, where

    q_t(v) = a_t p(v) + n_t(v),    b(z) = n_t(z) - (a_t / a_s) n_s(z),

p is the model's prediction, a the share of kept tokens and n the noise mass. Since
w <= b(z) / n_t(z), one uniform draw rules out most positions before any logit is computed.
"""

import torch
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.reader import Positions, Reader
from redraft.decoding.sampler import Sampler
from redraft.decoding.state import State
from redraft.diffusion.sampling import categorical
from redraft.settings import settings

# At t = 1 no data is left, and the kernel is 0 / 0.
FIRST_TIME = 1 - 1e-4


def reverse_step(backbone: Backbone, state: State, t: float, s: float) -> State:
    """Sample z_s given z_t, exactly. A row with no position in question costs no forward pass."""
    noise, tokens, reader = backbone.noise, state.tokens, Reader(backbone, state)
    now, then = (tokens.new_full((), time, dtype=torch.float64) for time in (t, s))
    kept_now, kept_then = noise.mixture(now).data, noise.mixture(then).data
    mass = noise.mass(tokens, now)
    outflow = mass - kept_now / kept_then * noise.mass(tokens, then)  # b(z)

    def draws(purpose: str) -> Tensor:
        return state.frame.streams.uniform(tokens.shape[1], "ancestral", purpose, state.number)

    gate = draws("gate")
    doubtful = Positions((gate * mass < outflow) & state.editable)
    if len(doubtful) == 0:
        return state.advance(tokens, state.masked)
    current, token_draws = doubtful.take(tokens), doubtful.take(draws("token"))
    clean, belief = torch.empty_like(current), torch.empty_like(token_draws)
    for chunk, logits in reader.predictions(reader.hidden(tokens, t, doubtful)):
        clean[chunk] = categorical(logits, token_draws[chunk])
        belief[chunk] = logits.softmax(-1).gather(1, current[chunk, None])[:, 0]
    redrawn = doubtful.take(gate) * (kept_now * belief + doubtful.take(mass)) < doubtful.take(
        outflow
    )
    # A draw from q_s is a draw from p, noised to time s.
    fresh = noise.corrupt(clean, then, doubtful.take(draws("noise")))
    tokens = doubtful.put(tokens, fresh.where(redrawn, current))
    return reader.state.advance(tokens, tokens == noise.mask_id)


@settings
class Ancestral(Sampler):
    """Runs the reverse process on an even grid of times that ends at 0, where no noise is left."""

    needs_masks = False

    def step(self, backbone: Backbone, state: State) -> State:
        t, s = (FIRST_TIME * (1 - n / state.total) for n in (state.number, state.number + 1))
        return reverse_step(backbone, state, t, s)
