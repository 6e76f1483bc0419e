"""Which masked positions to reveal next."""

from dataclasses import dataclass
from typing import Self, cast

import torch
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.reader import CountedBackbone, Positions, Reader
from redraft.decoding.schedules import Step
from redraft.decoding.state import ORDER_FAULT
from redraft.diffusion.sampling import Streams, log_odds, top_positions
from redraft.errors import RedraftError


@dataclass(frozen=True)
class View:
    """What one forward pass says about the positions that a step may reveal.

    Attributes:
        backbone: its ``hidden`` counts towards the forward passes of the batch.
        order: the sampler's own order, annealing included.
        eligible: ``[B, L]``, true at those N positions.
        reveals: ``[B]``, how many of them the schedule asks for.
        hidden: ``[N, D]``, their hidden states.
        tokens, scores: ``[B, L]``, the token that each would get, and its rank under ``order``.
    """

    reader: Reader
    backbone: Backbone
    step: Step
    order: "Order"
    streams: Streams
    eligible: Tensor
    reveals: Tensor
    hidden: Tensor
    tokens: Tensor
    scores: Tensor

    @classmethod
    def of(
        cls,
        reader: Reader,
        step: Step,
        order: "Order",
        eligible: Positions,
        hidden: Tensor,
        tokens: Tensor,
        scores: Tensor,
    ) -> Self:
        """From the ``[N]`` tokens and scores of the ``eligible`` positions."""
        if scores.shape != tokens.shape:
            raise RedraftError("sampler.order: score() should give one number a row of logits.")
        scores = eligible.put(torch.zeros_like(eligible.mask, dtype=torch.float64), scores)
        state = reader.state = reader.state.flagged(scores.isnan().any(1), ORDER_FAULT)
        counted, reveals = cast(Backbone, CountedBackbone(reader)), state.reveals[:, step.number]
        parts = (eligible.mask, reveals, hidden, eligible.put(state.tokens, tokens), scores)
        return cls(reader, counted, step, order, state.frame.streams, *parts)

    def top(self, scores: Tensor) -> Tensor:
        """The step's share of the eligible positions, by ``[B, L]`` scores."""
        undefined = (scores.isnan() & self.eligible).any(1)
        self.reader.state = self.reader.state.flagged(undefined, ORDER_FAULT)
        return top_positions(scores, self.eligible, self.reveals[:, None])

    def scores_under(self, order: "Order") -> Tensor:
        """``[B, L]`` scores under another order, for the price of the head but no forward pass."""
        if order == self.order:
            return self.scores
        tokens, chunks = self.tokens[self.eligible], self.backbone.predictions(self.hidden)
        scores = [order.score(logits, tokens[chunk], self.step) for chunk, logits in chunks]
        return self.scores.masked_scatter(self.eligible, torch.cat(scores).double())

    def look_ahead(self, window: Tensor) -> Tensor:
        """``[N, D]`` states of the eligible positions, if the ``[B, L]`` windows were these.

        It is one more forward pass, with the prompts, and each row is charged its own.
        """
        t = (window == self.backbone.noise.mask_id).float().mean(1)
        return self.reader.hidden(window, t, Positions(self.eligible))

    def checked(self, chosen: Tensor) -> Tensor:
        """An order's choice, if it has the form of one."""
        if getattr(chosen, "dtype", None) != torch.bool or chosen.shape != self.eligible.shape:
            raise RedraftError("sampler.order: choose() should give booleans like view.eligible.")
        return chosen


class Order:
    """Reveals the best-scored positions. Override ``score``, or ``choose`` to pick whole sets.

    With no override all scores tie, and ties go to the left.

    Example:
        >>> class LargestLogit(Order):
        ...     def score(self, logits, tokens, step):
        ...         return logits.amax(-1)
    """

    def score(self, logits: Tensor, tokens: Tensor, step: Step) -> Tensor:
        """``[N]`` scores from ``[N, V]`` logits and the ``[N]`` tokens drawn from them."""
        return logits.new_zeros(len(logits))

    def choose(self, view: View) -> Tensor:
        """``[B, L]``, true at the positions to reveal: as a rule, ``view.reveals`` a row."""
        return view.top(view.scores)


@dataclass(frozen=True)
class Confidence(Order):
    """The probability of the drawn token, as log odds."""

    def score(self, logits: Tensor, tokens: Tensor, step: Step) -> Tensor:
        return log_odds(logits, tokens)


class Margin(Order):
    """The probability of the drawn token, less that of the best other one."""

    def score(self, logits: Tensor, tokens: Tensor, step: Step) -> Tensor:
        own = logits.gather(1, tokens[:, None])[:, 0].double()
        others = logits.scatter(1, tokens[:, None], -torch.inf)
        total = torch.logaddexp(own, others.logsumexp(-1).double())
        return (own - total).exp() - (others.amax(-1) - total).exp()


class Entropy(Order):
    """The entropy of the prediction, lowest first."""

    def score(self, logits: Tensor, tokens: Tensor, step: Step) -> Tensor:
        return -torch.special.entr(logits.softmax(-1)).sum(-1)


@dataclass(frozen=True)
class Random(Order):
    """Uniformly random positions. Another ``draw`` gives others."""

    draw: int = 0

    def choose(self, view: View) -> Tensor:
        width = view.eligible.shape[1]
        return view.top(view.streams.uniform(width, "order", view.step.number, self.draw))


@dataclass(frozen=True)
class Annealed(Order):
    """Ranks with end-token logits divided by a factor that falls linearly from ``start`` to 1."""

    inner: Order
    start: float
    end_ids: tuple[int, ...]

    def score(self, logits: Tensor, tokens: Tensor, step: Step) -> Tensor:
        factor = self.start + (1 - self.start) * step.number / max(step.total - 1, 1)
        ends = torch.tensor(self.end_ids, device=logits.device)
        raw = logits[:, ends]
        # Dividing raises a negative logit, and cooling one end token lifts the other's share.
        # Both minimums see to it that annealing never promotes an end token.
        cooled = logits.index_copy(1, ends, torch.minimum(raw, raw / factor))
        scores = self.inner.score(cooled, tokens, step)
        plain = self.inner.score(logits, tokens, step)
        return scores.minimum(plain).where(torch.isin(tokens, ends), scores)

    def choose(self, view: View) -> Tensor:
        return self.inner.choose(view)


ORDERS: dict[str, type[Order]] = {
    "confidence": Confidence,
    "margin": Margin,
    "entropy": Entropy,
    "random": Random,
    "left_to_right": Order,
}
