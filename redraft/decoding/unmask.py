"""The unmasking step: predict, choose positions, reveal them."""

import math
from collections.abc import Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, InstanceOf, NonNegativeInt
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.orders import ORDERS, Annealed, Order, View
from redraft.decoding.reader import Positions, Reader
from redraft.decoding.sampler import Sampler
from redraft.decoding.schedules import SCHEDULES, Step, plan, reveals_for
from redraft.decoding.state import State
from redraft.diffusion.sampling import categorical
from redraft.errors import RedraftError
from redraft.plugins import pluggable, resolve
from redraft.settings import INTERNAL, Length, Temperature, settings
from redraft.tasks.example import Example


@settings
class Unmask(Sampler):
    """Reveals positions in an order, and never revisits one.

    Attributes:
        order, schedule: which positions to reveal, and how many. Each is a plug-in.
        block_length: finish the window in blocks of this size, from the left.
        temperature: of the tokens. None is greedy, or 1 where there are no prompts, since
            all greedy samples would be the same.
        eos_anneal: the first step's divisor of end-token logits, for ranking only. 1 is off.
        threshold: approximate. Also reveal every position at least this probable.
        cache: approximate. Within a block, reuse the keys and values of what lies before it
            (``prefix``), or of all that lies outside it (``dual``).
        opener: an order, such as a planner, that takes over the one step ``opener_step``.
        greedy_steps, draw: for diagnostics. The first ``greedy_steps`` ignore the temperature,
            and another ``draw`` samples other tokens.

    Example:
        >>> from redraft import Pipeline
        >>> pipeline = Pipeline.from_pretrained("mini", sampler=Unmask(steps=12, order="margin"))
        >>> pipeline.generate("3 +4 *2 -7 +5 *3 -1 ?")[0].forwards
        12
    """

    order: Annotated[Any, pluggable("sampler.order", ORDERS, Order)] = "confidence"
    schedule: Annotated[Any, pluggable("sampler.schedule", SCHEDULES)] = "even"
    block_length: Length | None = None
    temperature: Temperature | None = None
    eos_anneal: Annotated[float, Field(ge=1)] | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    cache: Literal["none", "prefix", "dual"] = "none"
    opener: InstanceOf[Order] | None = field(default=None, metadata=INTERNAL)
    opener_step: NonNegativeInt = field(default=0, metadata=INTERNAL)
    greedy_steps: NonNegativeInt = field(default=0, metadata=INTERNAL)
    draw: int = field(default=0, metadata=INTERNAL)

    def __post_init__(self) -> None:
        if self.threshold is not None and self.order != "confidence":
            raise RedraftError("sampler.threshold needs sampler.order=confidence.")

    def suited_to(self, examples: Sequence[Example]) -> Self:
        if self.temperature is not None:
            return self
        asked = [bool(example.prompt) for example in examples if example.draft is None]
        return replace(self, temperature=1.0 if asked and not any(asked) else 0.0)

    def step(self, backbone: Backbone, state: State) -> State:
        if (view := self.predict(backbone, state)) is None:
            return state.advance(state.tokens, state.masked)
        order = self.opener if self.opener and state.number == self.opener_step else view.order
        chosen = view.checked(order.choose(view))
        return self.reveal(view.reader.state, view, chosen)

    def predict(self, backbone: Backbone, state: State) -> View | None:
        """One forward pass, with the head on the block's masks alone. None if it has no mask."""
        step, order = self.plan[state.number], self._order(backbone)
        eligible, t = self._eligible(state, step)
        if len(eligible) == 0:
            return None
        if self.cache != "none" and step.opens_block:
            end = step.end if self.cache == "dual" else self.shape[0]
            state = replace(state, frame=state.frame.caching(step.begin, end, eligible.mask.any(1)))
        reader = Reader(backbone, state)
        hidden = reader.hidden(state.tokens, t, eligible)
        temperature = (self.temperature or 0.0) if step.number >= self.greedy_steps else 0.0
        uniform = state.frame.streams.uniform(self.shape[0], "token", step.number, self.draw)
        draws, tokens, scores = eligible.take(uniform), [], []
        for chunk, logits in backbone.predictions(hidden):
            tokens.append(categorical(logits, draws[chunk], temperature))
            scores.append(order.score(logits, tokens[-1], step))
        return View.of(reader, step, order, eligible, hidden, torch.cat(tokens), torch.cat(scores))

    def reveal(self, state: State, view: View, chosen: Tensor) -> State:
        """Write the view's tokens at ``[B, L]`` ``chosen``. A block's last step fills the rest."""
        if self.threshold is not None:
            chosen = chosen | (view.scores >= math.log(self.threshold / (1 - self.threshold)))
        chosen = view.eligible if view.step.closes_block else chosen & view.eligible
        return state.advance(view.tokens.where(chosen, state.tokens), state.masked & ~chosen)

    @cached_property
    def plan(self) -> list[Step]:
        """The steps of a window that starts with nothing but masks."""
        return plan(*self.shape, resolve(self.schedule, SCHEDULES), self.block_length)

    def scheduled(self, state: State) -> State:
        schedule, rows = resolve(self.schedule, SCHEDULES), list(map(tuple, state.masked.tolist()))
        counts = {masked: reveals_for(masked, self.plan, schedule) for masked in set(rows)}
        reveals = state.reveals.new_tensor([counts[masked] for masked in rows])
        only_ranks = type(resolve(self.order, ORDERS)).choose is Order.choose
        exact = all(map(all, counts)) and only_ranks and not (self.opener or self.threshold)
        return replace(state, reveals=reveals, total=len(self.plan), on_schedule=exact)

    def _eligible(self, state: State, step: Step) -> tuple[Positions, float | Tensor]:
        """The block's masks, and the noise level: each window's share of masks."""
        batch, length = state.masked.shape
        mask = state.masked & (torch.arange(length, device=state.masked.device) < step.end)
        if state.on_schedule:
            return Positions(mask, [step.masks] * batch), (step.masks + length - step.end) / length
        in_block, in_window = torch.stack([mask.sum(1), state.masked.sum(1)]).tolist()
        levels = {masks / length for masks, live in zip(in_window, in_block, strict=True) if live}
        # One level for the whole batch makes a time-conditioned model faster.
        t = levels.pop() if len(levels) == 1 else state.masked.float().mean(1)
        return Positions(mask, in_block), t

    def _order(self, backbone: Backbone) -> Order:
        order = resolve(self.order, ORDERS)
        if self.eos_anneal is None or self.eos_anneal == 1:
            return order
        return Annealed(order, self.eos_anneal, backbone.codec.end_ids)
