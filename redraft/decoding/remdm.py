"""ReMDM (Wang et al., 2025): masked diffusion's reverse process, which may mask a token again.

From time t to s < t, a visible token is masked with probability r = min(eta, s / (1 - t)), and a
mask is revealed with probability (1 - s - (1 - r)(1 - t)) / t, which keeps the marginals.
"""

from typing import Annotated

import torch
from pydantic import Field

from redraft.backbones import Backbone
from redraft.decoding.reader import Positions, Reader
from redraft.decoding.revision import ETA, remask_rate, remasked_at_random
from redraft.decoding.sampler import Sampler
from redraft.decoding.state import State
from redraft.diffusion.sampling import categorical
from redraft.settings import Temperature, TopP, settings


@settings
class Remdm(Sampler):
    """Reveals random positions on an even grid of times. A ``temperature`` of None is 1."""

    eta: Annotated[float, Field(ge=0, le=1)] = ETA
    temperature: Temperature | None = None
    top_p: TopP = 1.0

    def step(self, backbone: Backbone, state: State) -> State:
        t, s = (1 - n / state.total for n in (state.number, state.number + 1))
        rate, reader, tokens = remask_rate(t, s, self.eta), Reader(backbone, state), state.tokens
        gate, draws = (
            state.frame.streams.uniform(tokens.shape[1], "remdm", purpose, state.number)
            for purpose in ("gate", "token")
        )
        chance = (1 - s - (1 - rate) * (1 - t)) / t if s else 1.0
        if len(revealed := Positions(state.masked & (gate < chance))):
            chunks = reader.predictions(reader.hidden(tokens, t, revealed))
            own, temperature = (
                revealed.take(draws),
                1.0 if self.temperature is None else self.temperature,
            )
            drawn = [categorical(x, own[c], temperature, self.top_p) for c, x in chunks]
            tokens = revealed.put(tokens, torch.cat(drawn))
        again = remasked_at_random(state, state.editable & ~state.masked, rate)
        tokens = tokens.masked_fill(again, backbone.noise.mask_id)
        return reader.state.advance(tokens, (state.masked & ~revealed.mask) | again)
