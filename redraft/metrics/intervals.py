"""95% percentile bootstrap intervals over examples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
# Each example's statistics, ``[N, K]``, and what their totals stand for.
Measured = tuple[Array, Callable[[Array], Mapping[str, Array]]]
RESAMPLES = 1000
_WEIGHTS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Estimate:
    """A value, and what it comes to in each resample.

    The resamples of N examples are always the same ones, so the difference of two estimates
    over the same examples is paired.
    """

    value: float
    resampled: Array

    def __sub__(self, other: "Estimate") -> "Estimate":
        with np.errstate(invalid="ignore"):
            return Estimate(self.value - other.value, self.resampled - other.resampled)

    @property
    def low(self) -> float:
        return self._percentile(2.5)

    @property
    def high(self) -> float:
        return self._percentile(97.5)

    def _percentile(self, share: float) -> float:
        defined = self.resampled[np.isfinite(self.resampled)]
        return float(np.percentile(defined, share)) if len(defined) else np.nan

    def to_json(self) -> dict[str, float | None]:
        parts = {"value": self.value, "low": self.low, "high": self.high}
        return {name: x if np.isfinite(x) else None for name, x in parts.items()}


def bootstrap(measured: Sequence[Measured]) -> list[dict[str, Estimate]]:
    """The estimates of several measurements of the same examples, in one pass."""
    if not measured:
        return []
    table = np.concatenate([statistics for statistics, _ in measured], axis=1)
    count, rng = len(table), np.random.default_rng(0)
    totals, at_once = [table.sum(0)[None]], max(1, _WEIGHTS_AT_ONCE // count)
    for first in range(0, RESAMPLES, at_once):
        draws = rng.integers(count, size=(min(at_once, RESAMPLES - first), count))
        totals.append(
            np.stack([np.bincount(row, minlength=count) for row in draws]).astype(float) @ table
        )
    edges = np.cumsum([statistics.shape[1] for statistics, _ in measured])[:-1]
    parts = np.split(np.concatenate(totals), edges, axis=1)
    return [
        {name: Estimate(float(x[0]), x[1:]) for name, x in values(part).items()}
        for part, (_, values) in zip(parts, measured, strict=True)
    ]


def mean_of(name: str, values: Sequence[float] | Array) -> Measured:
    """The measurement whose value is the mean of one number an example."""
    column = np.asarray(values, dtype=np.float64)
    return np.stack([column, np.ones_like(column)], 1), lambda t: {name: t[..., 0] / t[..., 1]}
