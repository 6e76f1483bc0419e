"""A method's quality as a function of the forward passes that it really spent."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from redraft.metrics.intervals import Estimate


class Point(NamedTuple):
    """One setting of a method: its mean forward passes, and its quality."""

    forwards: float
    quality: Estimate


def at_budget(curve: Sequence[Point], budget: float) -> Estimate | None:
    """The quality within a mean of ``budget`` forwards, on a curve in rising order of them.

    Between two points it is that of using each for a share of the examples. None if even the
    cheapest point costs more.
    """
    within = [point for point in curve if point.forwards <= budget]
    if not within or within[-1].forwards == budget or len(within) == len(curve):
        return within[-1].quality if within else None
    (left, low), (right, high) = within[-1], curve[len(within)]
    share = (budget - left) / (right - left)
    pairs = ((low.value, high.value), (low.low, high.low), (low.high, high.high))
    value, *bounds = ((1 - share) * a + share * b for a, b in pairs)
    resampled = (1 - share) * low.resampled + share * high.resampled
    return Estimate(value, resampled, bounds=(bounds[0], bounds[1]))


def forwards_to_reach(curve: Sequence[Point], target: float, higher_is_better: bool) -> Estimate:
    """Where the curve first reaches ``target``. Infinite where it never does."""
    sign, forwards = 1 if higher_is_better else -1, np.array([point.forwards for point in curve])
    margins = sign * (np.array([[p.quality.value, *p.quality.resampled] for p in curve]) - target)
    first, columns = (margins >= 0).argmax(0), np.arange(margins.shape[1])
    before = np.maximum(first - 1, 0)
    short, over = margins[before, columns], margins[first, columns]
    share = np.divide(short, short - over, out=np.zeros(short.shape), where=first > 0)
    needed = np.where(
        over >= 0, forwards[before] + share * (forwards[first] - forwards[before]), np.inf
    )
    low, high = np.quantile(needed[1:], (0.025, 0.975), method="inverted_cdf")
    return Estimate(float(needed[0]), needed[1:], bounds=(float(low), float(high)))
