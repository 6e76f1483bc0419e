"""What the samplers that finish one block after another share."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Literal, Self

import torch
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding import sight
from redraft.decoding.reader import Positions
from redraft.decoding.sampler import Sampler
from redraft.decoding.schedules import Step, even
from redraft.decoding.state import State
from redraft.errors import RedraftError
from redraft.settings import INTERNAL, Length, Temperature, TopP, settings
from redraft.tasks.example import Example


@settings
class BlockSampler(Sampler):
    """Finishes the window in blocks of ``block_length``, from the left.

    Attributes:
        temperature: of the tokens. None is greedy, or 1 where there are no prompts, since
            all greedy samples would be the same.
        top_p: draw from the fewest likeliest tokens that have this probability together.
        cache: ``auto`` reuses keys and values wherever that is exact. Approximate: within a block,
            reuse those of what lies before it (``prefix``), or of all outside it (``dual``).
        anchor: where the backbone's own blocks begin, if it has any.
    """

    block_length: Length | None = None
    temperature: Temperature | None = None
    top_p: TopP = 1.0
    cache: Literal["auto", "none", "prefix", "dual"] = "auto"
    anchor: Literal["prompt", "start"] | None = field(default=None, metadata=INTERNAL)

    @property
    def grid(self) -> int:
        return self.block_length or self.shape[0]

    @property
    def fewest_steps(self) -> int:
        return -(-self.shape[0] // self.grid) if self.anchor else 1

    @property
    def approximates(self) -> bool:
        """Whether its cache changes the result."""
        return self.cache in ("prefix", "dual")

    def resolved(self, backbone: Backbone) -> Self:
        sampler = super().resolved(backbone)
        if backbone.sight == "all":
            return sampler
        return replace(sampler, anchor="start" if backbone.blocks_from_start else "prompt")

    def suited_to(self, examples: Sequence[Example]) -> Self:
        if self.temperature is not None:
            return self
        asked = [
            bool(example.prompt or example.infill) for example in examples if example.draft is None
        ]
        return replace(self, temperature=1.0 if asked and not any(asked) else 0.0)

    def check(self, backbone: Backbone, examples: Sequence[Example]) -> None:
        super().check(backbone, examples)
        if self.approximates and self.anchor:
            raise RedraftError("This backbone's cache is exact, and on. Leave sampler.cache out.")
        if self.approximates and (self.guidance or examples[0].infill):
            raise RedraftError(
                "sampler.cache needs a window with nothing given in it, and no guidance."
            )

    def fixed_blocks(self) -> tuple[list[int], list[int]]:
        """The edges of blocks that never merge, and their equal shares of the steps.

        Where a prompt may take a part of the first block, there is one more block.
        """
        (length, steps), size = self.shape, self.grid
        if steps < (count := -(-length // size)):
            raise RedraftError(
                f"sampler.steps={steps} is too few for {count} blocks of {size}. Give more steps, "
                "a shorter sampler.length or a longer sampler.block_length."
            )
        shares = even(steps, count)
        if self.anchor != "start":
            return [*range(0, length, size), length], shares
        return [*range(0, size * (count + 2), size)], [*shares, shares[-1]]

    def in_block(self, state: State, step: Step) -> Tensor:
        """``[B, L]``, true at the positions of the step's block."""
        places = state.editable.cumsum(1) + state.frame.lead[:, None]
        return state.editable & (places > step.begin) & (places <= step.end)

    def opened(self, backbone: Backbone, state: State, step: Step) -> State:
        """Ready for a step. Where later blocks cannot matter, a text that has ended takes none."""
        if not step.opens_block:
            return state
        state = replace(state, tally=torch.zeros_like(state.tally))
        if self.anchor:
            ends, done = (
                backbone.codec.end_ids,
                state.editable.cumsum(1) + state.frame.lead[:, None] <= step.begin,
            )
            has_ended = (torch.isin(state.tokens, state.tokens.new_tensor(ends)) & done).any(1)
            rest = has_ended[:, None] & ~done
            tokens, masked = state.tokens.masked_fill(rest, ends[0]), state.masked & ~rest
            state = replace(state, tokens=tokens, masked=masked, editable=state.editable & ~rest)
        is_exact = self.anchor and self.cache == "auto" and not self.guidance
        cache = self.cache if is_exact or self.approximates else "none"
        if cache == "none" and not self.anchor:
            return state
        live = self.in_block(state, step) & (state.masked | (not backbone.noise.has_masks))
        return replace(state, frame=sight.opened(backbone, state.frame, step, live.any(1), cache))

    def draws(self, state: State, wanted: Positions, draw: int = 0) -> Tensor:
        """``[N]`` uniform draws for the tokens of this step."""
        return wanted.take(
            state.frame.streams.uniform(state.tokens.shape[1], "token", state.number, draw)
        )
