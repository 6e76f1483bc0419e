"""Which masked positions to reveal next."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from redraft.decoding.schedules import Step
from redraft.decoding.view import View
from redraft.diffusion.ids import is_among, on_device
from redraft.diffusion.sampling import log_odds, top_positions


class Order:
    """Reveals the best-scored positions. Override ``score``, or ``choose`` to pick whole sets.

    With no override all scores tie, and ties go to the left.

    Example:
        >>> class LargestLogit(Order):
        ...     def score(self, logits, tokens, step):
        ...         return logits.amax(-1)
    """

    # Whether ``choose`` needs ``view.certainty``.
    reads_certainty: ClassVar[bool] = False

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


class Spaced(Confidence):
    """Confidence, but never two neighbours in a step, which is where doubled words come from."""

    def choose(self, view: View) -> Tensor:
        chosen, free = torch.zeros_like(view.eligible), view.eligible
        for turn in range(view.most_reveals):
            due = (view.reveals > turn)[:, None].long()
            chosen = chosen | top_positions(view.scores, free, due)
            beside = F.pad(chosen, (1, 1))
            free = free & ~(chosen | beside[:, 2:] | beside[:, :-2])
        return chosen


@dataclass(frozen=True)
class EntropyBound(Confidence):
    """The most confident positions whose entropies, less the largest, sum to ``gamma`` or less.

    Ben-Hamu et al. (2025). It reveals no fewer than the schedule asks for.
    """

    gamma: float = 1.0
    reads_certainty = True

    def choose(self, view: View) -> Tensor:
        assert view.certainty is not None
        scores = view.scores.masked_fill(~view.eligible, -torch.inf)
        entropy = view.certainty.entropy.gather(1, scores.argsort(descending=True, stable=True))
        within = (entropy.cumsum(1) - entropy.cummax(1).values <= self.gamma).sum(1)
        return top_positions(view.scores, view.eligible, within.maximum(view.reveals)[:, None])


@dataclass(frozen=True)
class Annealed(Order):
    """Ranks with end-token logits divided by a factor that falls linearly from ``start`` to 1."""

    inner: Order
    start: float
    end_ids: tuple[int, ...]

    def score(self, logits: Tensor, tokens: Tensor, step: Step) -> Tensor:
        factor = max(1, self.start + (1 - self.start) * step.number / max(step.total - 1, 1))
        ends = on_device(self.end_ids, logits.device)
        raw = logits[:, ends]
        # Dividing raises a negative logit, and cooling one end token lifts the other's share.
        # Both minimums see to it that annealing never promotes an end token.
        cooled = logits.index_copy(1, ends, torch.minimum(raw, raw / factor))
        scores = self.inner.score(cooled, tokens, step)
        plain = self.inner.score(logits, tokens, step)
        return scores.minimum(plain).where(is_among(tokens, self.end_ids), scores)

    def choose(self, view: View) -> Tensor:
        return self.inner.choose(view)


ORDERS: dict[str, type[Order]] = {
    "confidence": Confidence,
    "margin": Margin,
    "entropy": Entropy,
    "random": Random,
    "left_to_right": Order,
    "spaced": Spaced,
    "entropy_bound": EntropyBound,
}
