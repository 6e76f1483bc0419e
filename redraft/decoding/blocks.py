"""What the samplers that finish one block after another share."""

from abc import abstractmethod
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
from redraft.diffusion.ids import is_among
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
        stop_early: a text that can no longer change gets no more steps, and the rest of its window
            is padding. The texts are the same either way.
        anchor: where the backbone's own blocks begin, if it has any.
    """

    block_length: Length | None = None
    temperature: Temperature | None = None
    top_p: TopP = 1.0
    cache: Literal["auto", "none", "prefix", "dual"] = "auto"
    stop_early: bool = True
    anchor: Literal["prompt", "start"] | None = field(default=None, metadata=INTERNAL)

    @property
    def grid(self) -> int:
        return self.block_length or self.shape[0]

    @property
    def blocks(self) -> int:
        """How many the window has."""
        return -(-self.shape[0] // self.grid)

    @property
    @abstractmethod
    def plan(self) -> list[Step]:
        """The most steps that a window of nothing but masks may take."""

    @property
    def fewest_steps(self) -> int:
        return self.blocks if self.anchor else 1

    @property
    def stops_early(self) -> bool:
        return self.stop_early

    @property
    def approximates(self) -> bool:
        """Whether its cache changes the result."""
        return self.cache in ("prefix", "dual")

    @property
    def cache_in_use(self) -> str:
        """``cache``, or ``none`` where ``auto`` finds no exact one."""
        is_exact = self.anchor and self.cache == "auto" and not self.guidance
        return self.cache if is_exact or self.approximates else "none"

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
        (length, steps), size, count = self.shape, self.grid, self.blocks
        if steps < count:
            raise RedraftError(
                f"sampler.steps={steps} is too few for {count} blocks of {size}. Give more steps, "
                "a shorter sampler.length or a longer sampler.block_length."
            )
        shares = even(steps, count)
        if self.anchor != "start":
            return [*range(0, length, size), length], shares
        return [*range(0, size * (count + 2), size)], [*shares, shares[-1]]

    def scheduled(self, state: State) -> State:
        return replace(state, total=len(self.plan))

    def up_to(self, state: State, place: int) -> Tensor:
        """``[B, L]``, true at the first so many positions to fill, and at any given among them."""
        return state.editable.cumsum(1) + state.frame.lead[:, None] <= place

    def in_block(self, state: State, step: Step) -> Tensor:
        """``[B, L]``, true at the positions of the step's block."""
        return state.editable & self.up_to(state, step.end) & ~self.up_to(state, step.begin)

    def final(self, backbone: Backbone, state: State) -> Tensor:
        """``[B, L]``, true at the tokens that no step to come can change."""
        return self.up_to(state, self.plan[state.number].begin)

    def stopped(self, backbone: Backbone, state: State) -> State:
        """With nothing left to edit in the rows whose texts have ended."""
        codec, step = backbone.codec, self.plan[state.number]
        # Where later blocks cannot matter, the authors' samplers stop after any end token.
        after_block = self.anchor and step.opens_block
        if state.frame.infills or not (self.stops_early or after_block):
            return state
        final, is_end = self.final(backbone, state), is_among(state.tokens, codec.end_ids)
        has_ended = torch.zeros_like(final[:, 0])
        if after_block:
            has_ended |= (is_end & self.up_to(state, step.begin)).any(1)
        if self.stops_early:
            has_begun = (~is_among(state.tokens, codec.sorted_special_ids)).cumsum(1) > 0
            has_ended |= (is_end & has_begun & ((~final).cumsum(1) == 0)).any(1) | final.all(1)
        going = ~has_ended[:, None]
        return replace(
            state,
            tokens=state.tokens.where(going | final | ~state.editable, codec.end_ids[0]),
            masked=state.masked & going,
            editable=state.editable & going,
        )

    def opened(self, backbone: Backbone, state: State, step: Step) -> State:
        """Ready for a step."""
        state = self.stopped(backbone, state)
        if not step.opens_block:
            return state
        state, cache = replace(state, tally=torch.zeros_like(state.tally)), self.cache_in_use
        if cache == "none" and not self.anchor:
            return state
        work = self.in_block(state, step) & (state.masked | (not backbone.noise.has_masks))
        return replace(state, frame=sight.opened(backbone, state.frame, step, work, cache))

    def idle(self, state: State) -> State:
        """After a step with no work. If a new block has none, no later one has."""
        is_over = self.plan[state.number].opens_block
        return replace(state, number=state.total if is_over else state.number + 1)

    def draws(self, state: State, wanted: Positions, draw: int = 0) -> Tensor:
        """``[N]`` uniform draws for the tokens of this step."""
        return wanted.take(
            state.frame.streams.uniform(state.tokens.shape[1], "token", state.number, draw)
        )
