"""The unmasking step: predict, choose positions, reveal them."""

from dataclasses import field, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, InstanceOf, NonNegativeFloat, NonNegativeInt
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.blocks import BlockSampler
from redraft.decoding.orders import ORDERS, Annealed, Confidence, Entropy, Order
from redraft.decoding.reader import Positions, Reader
from redraft.decoding.revision import ETA, remask_rate, remasked_at_random, with_rivals
from redraft.decoding.schedules import SCHEDULES, Step, plan, reveals_for, steps_of
from redraft.decoding.state import State
from redraft.decoding.view import View
from redraft.diffusion.sampling import categorical
from redraft.errors import RedraftError
from redraft.plugins import pluggable, resolve
from redraft.settings import INTERNAL, settings


@settings
class Unmask(BlockSampler):
    """Reveals positions in an order.

    Attributes:
        order, schedule: which positions to reveal, and how many. Each is a plug-in.
        eos_anneal: the first step's divisor of end-token logits, for ranking only. 1 is off.
        revise: ``replace`` a visible token whose best rival is ``revise_margin`` nats likelier, or
            ``remask`` it. A mask-only model has no rivals, and remasks at random as ReMDM does.
        revise_threshold: in place of the margin, the probability that the rival needs. It lets a
            mask-only model ``replace`` too, which LLaDA2.1 was trained for.
        revise_steps: the most further steps that a full block gets, while tokens still change.
        threshold: approximate. Also reveal every position at least this probable.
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
    eos_anneal: Annotated[float, Field(ge=1)] | None = None
    revise: Literal["none", "replace", "remask"] = "none"
    revise_margin: NonNegativeFloat = 1.0
    revise_threshold: Annotated[float, Field(ge=0, lt=1)] | None = None
    revise_steps: Annotated[int, Field(ge=0, le=1024)] = 0
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    opener: InstanceOf[Order] | None = field(default=None, metadata=INTERNAL)
    opener_step: NonNegativeInt = field(default=0, metadata=INTERNAL)
    greedy_steps: NonNegativeInt = field(default=0, metadata=INTERNAL)
    draw: int = field(default=0, metadata=INTERNAL)

    def __post_init__(self) -> None:
        if self.revise != "none" and self.approximates:
            raise RedraftError("sampler.revise reads every token, so it takes no sampler.cache.")
        if self.revise_steps and self.revise != "replace":
            raise RedraftError("sampler.revise_steps needs sampler.revise=replace.")

    @property
    def stops_early(self) -> bool:
        # Revision reaches back over the whole window, unless the backbone has blocks of its own.
        return self.stop_early and (self.revise == "none" or self.anchor is not None)

    def final(self, backbone: Backbone, state: State) -> Tensor:
        return ~state.masked if self.revise == "none" else super().final(backbone, state)

    def step(self, backbone: Backbone, state: State) -> State:
        state = self.opened(backbone, state, self.plan[state.number])
        if (view := self._view(backbone, state)) is None:
            return self.idle(state)
        order = self.opener if self.opener and state.number == self.opener_step else view.order
        chosen = view.checked(order.choose(view))
        return self.reveal(view.reader.state, view, chosen)

    def predict(self, backbone: Backbone, state: State) -> View | None:
        """One forward pass, with the head on the block's masks alone. None if it has no work."""
        return self._view(backbone, self.opened(backbone, state, self.plan[state.number]))

    def _view(self, backbone: Backbone, state: State) -> View | None:
        step, order = self.plan[state.number], self._annealed(resolve(self.order, ORDERS), backbone)
        eligible, visible, t = self._work(state, step)
        if len(eligible) + len(visible) == 0:
            return None
        reader = Reader(backbone, state)
        hidden, revised = self._read(reader, step, t, eligible, visible)
        temperature = (self.temperature or 0.0) if step.number >= self.greedy_steps else 0.0
        draws = self.draws(state, eligible, self.draw)
        measures = self.threshold is not None or resolve(self.order, ORDERS).reads_certainty
        confidence, parts = self._annealed(Confidence(), backbone), []
        for chunk, logits in reader.predictions(hidden):
            tokens = categorical(logits, draws[chunk], temperature, self.top_p)
            parts.append([tokens, scores := order.score(logits, tokens, step)])
            if measures:
                odds = scores if order == confidence else confidence.score(logits, tokens, step)
                parts[-1] += [odds, Entropy().score(logits, tokens, step).neg()]
        view = View.of(
            reader, step, order, eligible, hidden, *map(torch.cat, zip(*parts, strict=True))
        )
        if self.revise == "remask":
            # What was masked again is shared among the steps that are left.
            backlog = (view.eligible.sum(1) - step.masks).clamp(min=0)
            most = max(0, max(eligible.counts) - step.masks)
            view = replace(
                view,
                reveals=view.reveals - (-backlog // step.steps_left),
                most_reveals=view.most_reveals - (-most // step.steps_left),
            )
        return replace(view, revised=revised)

    def reveal(self, state: State, view: View, chosen: Tensor) -> State:
        """Write the view's tokens at ``[B, L]`` ``chosen``. A block's last step fills the rest."""
        chosen = chosen | view.at_least(self.threshold) if self.threshold else chosen
        chosen = view.eligible if view.step.closes_block else chosen & view.eligible
        if view.revised is None:
            return state.advance(view.tokens.where(chosen, state.tokens), state.masked & ~chosen)
        tokens = view.tokens.where(chosen, view.revised)
        if self.revise_steps:  # A full block counts its steps, and one with no change is its last.
            tally = (state.tally + 1).where((tokens != state.tokens).any(1), self.revise_steps)
            state = replace(state, tally=state.tally.where(view.eligible.any(1), tally))
        return state.advance(
            tokens, state.editable & (tokens == view.reader.backbone.noise.mask_id)
        )

    def _read(
        self, reader: Reader, step: Step, t: float | Tensor, eligible: Positions, visible: Positions
    ) -> tuple[Tensor, Tensor | None]:
        """The ``[N, D]`` states of ``eligible``, and from the same pass the revised windows."""
        state, noise = reader.state, reader.backbone.noise
        if self.revise == "none":
            return reader.hidden(state.tokens, t, eligible), None
        if noise.corrupts_visible_tokens or self.revise_threshold is not None:
            hidden = reader.hidden(state.tokens, t, both := eligible | visible)
            bars = self.revise_margin, self.revise_threshold
            revised = with_rivals(reader, visible, hidden[visible.among(both)], *bars)
            hidden, doubted = hidden[eligible.among(both)], revised != state.tokens
        elif self.revise == "remask":
            now, then = (max(0, 1 - n / step.total) for n in (step.number, step.number + 1))
            hidden, revised = reader.hidden(state.tokens, t, eligible), state.tokens
            doubted = remasked_at_random(state, visible.mask, remask_rate(now, then, ETA))
        else:
            raise RedraftError(
                "sampler.revise=replace needs a backbone that was trained on wrong tokens. This "
                "one only knows masks: use sampler.revise=remask, or for LLaDA2.1 set "
                "sampler.revise_threshold."
            )
        if self.revise == "remask" and not step.closes_block:
            revised = state.tokens.masked_fill(doubted, noise.mask_id)
        return hidden, revised

    @cached_property
    def plan(self) -> list[Step]:
        schedule = resolve(self.schedule, SCHEDULES)
        if self.anchor or self.revise_steps or self.schedule == "rounded":
            return steps_of(*self.fixed_blocks(), schedule, self.shape[1], self.revise_steps)
        return plan(*self.shape, schedule, self.block_length)

    def scheduled(self, state: State) -> State:
        schedule, rows = resolve(self.schedule, SCHEDULES), state.masked.sum(1).tolist()
        if self.anchor:  # A block keeps its pace, however much of it the prompt takes.
            rows = [self.plan[-1].end] * len(rows)
        counts = {gaps: reveals_for(gaps, self.plan, schedule) for gaps in set(rows)}
        reveals = state.reveals.new_tensor([counts[gaps] for gaps in rows])
        most = tuple(map(max, zip(*counts.values(), strict=True)))
        only_ranks = type(resolve(self.order, ORDERS)).choose is Order.choose
        strays = self.opener or self.threshold or self.anchor or self.revise == "remask"
        strays = strays or self.revise_steps or (self.stops_early and not state.frame.infills)
        exact = set(rows) == {self.shape[0]} and only_ranks and not strays
        return replace(
            super().scheduled(state), reveals=reveals, most_reveals=most, on_schedule=exact
        )

    def _work(self, state: State, step: Step) -> tuple[Positions, Positions, float | Tensor]:
        """The block's masks, the tokens to revise, and the share of its masks that a window has."""
        batch, length = len(state.masked), self.shape[0]
        masks, revises = state.masked & self.up_to(state, step.end), self.revise != "none"
        shown = (self.in_block(state, step) if self.anchor else state.editable) & ~state.masked
        shown &= (masks.any(1) | (state.tally < self.revise_steps))[:, None] & revises
        if state.on_schedule:
            done = step.end - step.masks
            visible = Positions(shown, [done if revises and step.masks else 0] * batch)
            return Positions(masks, [step.masks] * batch), visible, (length - done) / length
        eligible, visible, left = Positions.of_each(masks, shown, state.masked)
        levels = {n / length for n, live in zip(left.counts, eligible.counts, strict=True) if live}
        # One level for the whole batch makes a time-conditioned model faster.
        return eligible, visible, levels.pop() if len(levels) == 1 else state.masked.sum(1) / length

    def _annealed(self, order: Order, backbone: Backbone) -> Order:
        if self.eos_anneal is None or self.eos_anneal == 1:
            return order
        return Annealed(order, self.eos_anneal, backbone.codec.end_ids)
