"""Which masked positions to reveal next."""

from dataclasses import dataclass

import torch
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.schedules import Step
from redraft.sampling import Streams, log_odds, top_positions


@dataclass(frozen=True)
class View:
    """What one forward pass says about the positions that a step may reveal.

    Attributes:
        eligible: ``[B, L]``, true at those N positions.
        hidden: ``[N, D]``, their hidden states.
        tokens, scores: ``[B, L]``, the token that each would get, and its rank under ``order``.
        order: the sampler's own order, annealing included.
    """

    backbone: Backbone
    step: Step
    streams: Streams
    eligible: Tensor
    hidden: Tensor
    tokens: Tensor
    scores: Tensor
    order: "Order"

    def scores_under(self, order: "Order") -> Tensor:
        """``[B, L]`` scores under another order, for the price of the head but no forward pass."""
        if order == self.order:
            return self.scores
        tokens, chunks = self.tokens[self.eligible], self.backbone.predictions(self.hidden)
        scores = [order.score(logits, tokens[chunk], self.step) for chunk, logits in chunks]
        return self.scores.masked_scatter(self.eligible, torch.cat(scores).double())

    def top(self, scores: Tensor) -> Tensor:
        """The step's share of the eligible positions, by ``[B, L]`` scores."""
        return top_positions(scores, self.eligible, self.step.reveals)


@dataclass(frozen=True)
class Order:
    """Reveals the best-scored positions. Override ``score``, or ``choose`` to pick whole sets.

    With no override all scores tie, and ties go to the left.
    """

    def score(self, logits: Tensor, tokens: Tensor, step: Step) -> Tensor:
        """``[N]`` scores from ``[N, V]`` logits and the ``[N]`` tokens drawn from them."""
        return logits.new_zeros(len(logits))

    def choose(self, view: View) -> Tensor:
        """``[B, L]``, true at the ``view.step.reveals`` positions to reveal."""
        return view.top(view.scores)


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
        scores, ending = self.inner.score(cooled, tokens, step), torch.isin(tokens, ends)
        scores[ending] = scores[ending].minimum(
            self.inner.score(logits[ending], tokens[ending], step)
        )
        return scores

    def choose(self, view: View) -> Tensor:
        return self.inner.choose(view)


ORDERS: dict[str, type[Order]] = {
    "confidence": Confidence,
    "margin": Margin,
    "entropy": Entropy,
    "random": Random,
    "left_to_right": Order,
}
