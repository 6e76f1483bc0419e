"""GIDD's adaptive sampler: rewrite the tokens that have the most to gain."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.blocks import BlockSampler
from redraft.decoding.reader import Positions, Reader
from redraft.decoding.schedules import Step, laid_out
from redraft.decoding.state import State
from redraft.diffusion.sampling import categorical, top_positions
from redraft.settings import Length, settings


@settings
class Adaptive(BlockSampler):
    """Each step redraws the ``tokens_per_step`` positions with the largest max p - p(current).

    Under uniform noise any token of the block may be redrawn, so a block can use more steps than
    it has positions. A greedy one ends early once no token changes. Under masking only masks are,
    and a block's last step fills those that are left.
    """

    tokens_per_step: Length = 1

    needs_masks = False

    @cached_property
    def plan(self) -> list[Step]:
        # Its steps do not use up the positions, so a block takes all of its share.
        edges, shares = self.fixed_blocks()
        return laid_out(edges, [[self.tokens_per_step] * share for share in shares], self.shape[1])

    def final(self, backbone: Backbone, state: State) -> Tensor:
        return ~state.masked if backbone.noise.has_masks else super().final(backbone, state)

    def step(self, backbone: Backbone, state: State) -> State:
        step, noise = self.plan[state.number], backbone.noise
        state = self.opened(backbone, state, step)
        noisy = state.masked if noise.has_masks else (state.tally == 0)[:, None]
        if len(wanted := Positions(self.in_block(state, step) & noisy)) == 0:
            return self.idle(state)
        reader, current, draws = (
            Reader(backbone, state),
            wanted.take(state.tokens),
            self.draws(state, wanted),
        )
        drawn, gains = torch.empty_like(current), torch.empty_like(draws)
        t = state.masked.sum(1) / self.shape[0]
        for chunk, logits in reader.predictions(reader.hidden(state.tokens, t, wanted)):
            drawn[chunk] = categorical(logits, draws[chunk], self.temperature or 0.0, self.top_p)
            belief = logits.softmax(-1)
            gains[chunk] = belief.amax(-1) - belief.gather(1, current[chunk, None])[:, 0]
        scores = wanted.put(gains.new_zeros(state.tokens.shape), gains)
        chosen = top_positions(scores, wanted.mask, step.reveals)
        chosen = wanted.mask if step.closes_block and noise.has_masks else chosen
        tokens = wanted.put(state.tokens, drawn).where(chosen, state.tokens)
        is_still = (tokens == state.tokens).all(1) & (not self.temperature)
        return replace(reader.state, tally=is_still.long()).advance(tokens, state.masked & ~chosen)
