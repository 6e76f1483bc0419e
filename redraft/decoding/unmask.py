"""The unmasking loop: predict, choose positions, reveal them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, InstanceOf, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.frame import Frame
from redraft.decoding.orders import ORDERS, Annealed, Order, View
from redraft.decoding.sampler import Sampler
from redraft.decoding.schedules import SCHEDULES, Step, plan
from redraft.decoding.state import State, rows_with
from redraft.errors import RedraftError
from redraft.plugins import resolve
from redraft.sampling import categorical
from redraft.settings import settings


@settings
class Unmask(Sampler):
    """Reveals positions in an order, and never revisits one.

    Attributes:
        eos_anneal: the first step's divisor of end-token logits, for ranking only. 1 is off.
        opener: an order, such as a planner, that takes over the one step ``opener_step``.
        greedy_steps, draw: for diagnostics. The first ``greedy_steps`` ignore the temperature,
            and another ``draw`` samples other tokens.
        threshold: approximate. Also reveal every position at least this probable.
        cache: approximate. Within a block, reuse the keys and values of what lies before it
            (``prefix``), or of all that lies outside it (``dual``).
    """

    order: Any = "confidence"
    schedule: Any = "even"
    block_length: PositiveInt | None = None
    temperature: NonNegativeFloat = 0.0
    eos_anneal: Annotated[float, Field(ge=1)] | None = None
    opener: InstanceOf[Order] | None = None
    opener_step: NonNegativeInt = 0
    greedy_steps: NonNegativeInt = 0
    draw: int = 0
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    cache: Literal["none", "prefix", "dual"] = "none"

    def __post_init__(self) -> None:
        resolve("sampler.order", self.order, ORDERS)
        resolve("sampler.schedule", self.schedule, SCHEDULES)
        if self.threshold is not None and self.order != "confidence":
            raise RedraftError("sampler.threshold needs sampler.order=confidence.")

    def plan(self) -> list[Step]:
        schedule = resolve("sampler.schedule", self.schedule, SCHEDULES)
        return plan(*self.shape, schedule, self.block_length)

    def run(self, frame: Frame) -> Iterator[State]:
        state = State.masked(frame, self.shape[0])
        for step in self.plan():
            state = self.advance(self.prepare(state, step), step)
            yield state

    def prepare(self, state: State, step: Step) -> State:
        """Empty the key-value cache, if there is one, where a block begins."""
        if self.cache == "none" or not step.opens_block:
            return state
        end = step.end if self.cache == "dual" else self.shape[0]
        return replace(state, frame=state.frame.caching(step.begin, end))

    def advance(self, state: State, step: Step) -> State:
        """Take one step, with the rows whose block still holds a mask."""
        rows = rows_with(state.revealed_at[:, : step.end] < 0)
        if len(rows) == 0:
            return state
        view = self.look(state[rows], step)
        order = self.opener if self.opener and step.number == self.opener_step else view.order
        chosen = self.widen(order.choose(view), view.scores, view.eligible)
        return state.written(rows, view.tokens.where(chosen, state.tokens[rows]), step.number)

    def widen(self, chosen: Tensor, confidence: Tensor, eligible: Tensor) -> Tensor:
        """``chosen``, and the eligible positions whose log odds pass the threshold."""
        if self.threshold is None:
            return chosen
        return chosen | (eligible & (confidence >= math.log(self.threshold / (1 - self.threshold))))

    def look(self, state: State, step: Step) -> View:
        """One forward pass, with the head on the block's masked positions alone."""
        frame, masked = state.frame, state.revealed_at < 0
        backbone, order = frame.backbone, self._order(frame.backbone)
        eligible = masked.clone()
        eligible[:, step.end :] = False
        # Only a threshold lets rows differ in their share of masks.
        t = masked[: None if self.threshold else 1].float().mean(1)
        hidden = frame.hidden(state.tokens, t, eligible)
        temperature = self.temperature if step.number >= self.greedy_steps else 0.0
        draws = frame.streams.uniform(masked.shape[1], "token", step.number, self.draw)[eligible]
        tokens, scores = torch.empty_like(draws, dtype=torch.long), torch.empty_like(draws)
        for chunk, logits in backbone.predictions(hidden):
            tokens[chunk] = categorical(logits, draws[chunk], temperature)
            scores[chunk] = order.score(logits, tokens[chunk], step)
        return View(
            backbone=backbone,
            step=step,
            streams=frame.streams,
            eligible=eligible,
            hidden=hidden,
            tokens=state.tokens.masked_scatter(eligible, tokens),
            scores=scores.new_zeros(eligible.shape).masked_scatter(eligible, scores),
            order=order,
        )

    def _order(self, backbone: Backbone) -> Order:
        order = resolve("sampler.order", self.order, ORDERS)
        order = order if isinstance(order, Order) else order()
        if self.eos_anneal is None or self.eos_anneal == 1:
            return order
        return Annealed(order, self.eos_anneal, backbone.codec.end_ids)
