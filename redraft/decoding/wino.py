"""WINO (Hong et al., 2025): reveal boldly, and mask again what the model then doubts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Self

import torch
from pydantic import Field
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.blocks import BlockSampler
from redraft.decoding.reader import Positions, Reader
from redraft.decoding.schedules import Step, even, steps_of
from redraft.decoding.state import State
from redraft.diffusion.sampling import categorical, top_positions
from redraft.errors import RedraftError
from redraft.settings import settings
from redraft.tasks.example import Example

Probability = Annotated[float, Field(gt=0, lt=1)]
# As in the authors' code, a step reveals at most this share of the masks, within these limits.
_SHARE, _LIMITS = 0.7, (5, 20)


@settings
class Wino(BlockSampler):
    """Reveals above ``threshold``, and masks a token again below ``remask_threshold``.

    A token is judged by a shadow copy of its block, in the same forward pass. A step masks fewer
    than the one before it revealed, so a block needs at most a step a position, which is the
    default of ``steps``.
    """

    threshold: Probability = 0.6
    remask_threshold: Probability = 0.9

    def __post_init__(self) -> None:
        if self.approximates or self.guidance:
            raise RedraftError("sampler=wino takes neither sampler.cache nor sampler.guidance.")

    def resolved(self, backbone: Backbone) -> Self:
        if backbone.shift:
            raise RedraftError(
                "sampler=wino cannot hide a token from Dream, which predicts it from its neighbour."
            )
        sampler = super().resolved(backbone)
        return replace(sampler, steps=self.steps or sampler.blocks * sampler.grid, cache="none")

    @cached_property
    def plan(self) -> list[Step]:
        return steps_of(*self.fixed_blocks(), even, self.shape[1])

    def check(self, backbone: Backbone, examples: Sequence[Example]) -> None:
        super().check(backbone, examples)
        if examples[0].infill:
            raise RedraftError("sampler=wino needs a window with nothing given in it.")

    def step(self, backbone: Backbone, state: State) -> State:
        step = self.plan[state.number]
        state = self.opened(backbone, state, step)
        block = self.in_block(state, step)
        live = (block & state.masked).any(1)
        if len(wanted := Positions(block & live[:, None])) == 0:
            return self.idle(state)
        reader = Reader(backbone, state)
        tokens, belief = self._beliefs(reader, step, wanted)
        masks, shown = wanted.mask & state.masked, wanted.mask & ~state.masked
        most = (masks.sum(1).double() * _SHARE).long().clamp(*_LIMITS)
        count = (masks & (belief > self.threshold)).sum(1).minimum(most).clamp(min=1)
        revealed = masks if step.closes_block else top_positions(belief, masks, count[:, None])
        may_remask = (state.tally - 1) * (count > 1) * (not step.closes_block)
        doubted = top_positions(
            -belief, shown & (belief < self.remask_threshold), may_remask[:, None]
        )
        tokens = tokens.where(revealed, state.tokens).masked_fill(doubted, backbone.noise.mask_id)
        return replace(reader.state, tally=count).advance(
            tokens, state.masked & ~revealed | doubted
        )

    def _beliefs(self, reader: Reader, step: Step, wanted: Positions) -> tuple[Tensor, Tensor]:
        """``[B, L]`` each: the windows with a draw for each mask, and every token's probability."""
        state, hidden = reader.state, reader.shadowed(wanted, step)
        is_mask, tokens = wanted.take(state.masked), wanted.take(state.tokens)
        draws = self.draws(state, wanted)
        belief = torch.empty_like(draws)
        for chunk, logits in reader.predictions(hidden):
            drawn = categorical(logits, draws[chunk], self.temperature or 0.0, self.top_p)
            tokens[chunk] = drawn.where(is_mask[chunk], tokens[chunk])
            belief[chunk] = logits.double().softmax(-1).gather(1, tokens[chunk, None])[:, 0]
        return wanted.put(state.tokens, tokens), wanted.put(
            belief.new_zeros(state.tokens.shape), belief
        )
