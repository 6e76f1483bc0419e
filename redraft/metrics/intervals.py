"""95% intervals: a percentile bootstrap over examples and seeds, and Wilson's for proportions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
# Each example's statistics, ``[N, K]`` or for S seeds ``[S, N, K]``, and what totals stand for.
Measured = tuple[Array, Callable[[Array], Mapping[str, Array]]]
RESAMPLES = 1000
_WEIGHTS_AT_ONCE = 1 << 21
_Z = 1.959964


def wilson(share: float, count: int) -> tuple[float, float]:
    """Wilson's interval for a proportion, which is not empty at 0 or at 1."""
    spread = _Z * np.sqrt(share * (1 - share) / count + (_Z / count / 2) ** 2)
    centre, scale = share + _Z**2 / count / 2, 1 + _Z**2 / count
    low, high = (centre - spread) / scale, (centre + spread) / scale
    return float(low) if share > 0 else 0.0, float(high) if share < 1 else 1.0


def newcombe(first: Array, second: Array) -> tuple[float, float]:
    """Newcombe's interval (1998, method 10) for the difference of paired ``[N]`` 0/1 outcomes."""
    count, p, q = len(first), float(first.mean()), float(second.mean())
    covariance, variances = float((first * second).mean()) - p * q, p * (1 - p) * q * (1 - q)
    corrected = max(covariance - 0.5 / count, 0) if covariance > 0 else covariance
    correlation = corrected / variances**0.5 if variances else 0

    def reach(a: float, b: float) -> float:
        return (a * a - 2 * correlation * a * b + b * b) ** 0.5

    (p_low, p_high), (q_low, q_high) = wilson(p, count), wilson(q, count)
    return p - q - reach(p - p_low, q_high - q), p - q + reach(p_high - p, q - q_low)


@dataclass(frozen=True)
class Estimate:
    """A value, and what it comes to in each resample.

    The resamples of N examples and S seeds are always the same ones, so the difference of two
    estimates over the same examples is paired.

    Attributes:
        outcomes: ``[S, N]``, where the value is a mean of zeros and ones.
        bounds: the interval, where it is not the resamples'.
    """

    value: float
    resampled: Array
    outcomes: Array | None = None
    bounds: tuple[float, float] | None = None

    def __sub__(self, other: "Estimate") -> "Estimate":
        with np.errstate(invalid="ignore"):
            change = Estimate(self.value - other.value, self.resampled - other.resampled)
        if self.outcomes is None or other.outcomes is None:
            return change
        seeds = max(len(self.outcomes), len(other.outcomes))
        return change.bounded(newcombe(self.outcomes.mean(0), other.outcomes.mean(0)), seeds)

    def bounded(self, bounds: tuple[float, float], seeds: int) -> "Estimate":
        """With the bounds of a proportion, unless resamples show how several seeds vary."""
        return self if seeds > 1 and self.low < self.high else replace(self, bounds=bounds)

    @property
    def low(self) -> float:
        return self.bounds[0] if self.bounds else self._percentile(2.5)

    @property
    def high(self) -> float:
        return self.bounds[1] if self.bounds else self._percentile(97.5)

    def _percentile(self, share: float) -> float:
        defined = self.resampled[np.isfinite(self.resampled)]
        return float(np.percentile(defined, share)) if len(defined) else np.nan

    def __str__(self) -> str:
        return f"{self.value:.3f} [{self.low:.3f}, {self.high:.3f}]"

    def to_json(self) -> dict[str, float | None]:
        parts = {"value": self.value, "low": self.low, "high": self.high}
        return {name: x if np.isfinite(x) else None for name, x in parts.items()}


def _counts(rng: np.random.Generator, resamples: int, size: int) -> Array:
    """``[resamples, size]``, how often each item is drawn."""
    draws = rng.integers(size, size=(resamples, size))
    return np.stack([np.bincount(row, minlength=size) for row in draws]).astype(float)


def bootstrap(measured: Sequence[Measured]) -> list[dict[str, Estimate]]:
    """The estimates of several measurements of the same examples and seeds, in one pass."""
    if not measured:
        return []
    table = np.concatenate([statistics for statistics, _ in measured], axis=-1)
    table = table.reshape(-1, *table.shape[-2:])
    (seeds, count, _), rng = table.shape, np.random.default_rng(0)
    seed_counts = _counts(np.random.default_rng(1), RESAMPLES, seeds)
    totals, at_once = [table.sum((0, 1))[None]], max(1, _WEIGHTS_AT_ONCE // count)
    for weights in np.split(seed_counts, range(at_once, RESAMPLES, at_once)):
        totals.append(np.einsum("rs,srk->rk", weights, _counts(rng, len(weights), count) @ table))
    edges = np.cumsum([statistics.shape[-1] for statistics, _ in measured])[:-1]
    parts = np.split(np.concatenate(totals), edges, axis=1)
    return [
        {name: Estimate(float(x[0]), x[1:]) for name, x in values(part).items()}
        for part, (_, values) in zip(parts, measured, strict=True)
    ]


def mean(name: str, values: Any) -> Measured:
    """The measurement whose value is the mean of ``[N]`` or ``[S, N]`` numbers."""
    column = np.asarray(values, dtype=np.float64)
    return np.stack([column, np.ones_like(column)], -1), lambda t: {name: t[..., 0] / t[..., 1]}


def as_proportion(estimate: Estimate, values: Any) -> Estimate:
    """The estimate of the mean of ``values``, with Wilson's interval if all are 0 or 1."""
    outcomes = np.atleast_2d(np.asarray(values, dtype=np.float64))
    if not np.isin(outcomes, (0, 1)).all():
        return estimate
    bounds = wilson(estimate.value, outcomes.shape[1])
    return replace(estimate, outcomes=outcomes).bounded(bounds, len(outcomes))


def mean_of(values: Any) -> Estimate:
    """The mean of ``[N]`` or ``[S, N]`` numbers, with its interval."""
    return as_proportion(bootstrap([mean("mean", values)])[0]["mean"], values)
