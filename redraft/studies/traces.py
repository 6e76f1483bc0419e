"""Statistics of the order in which positions were revealed."""

from collections.abc import Collection
from math import comb

import numpy as np
from numpy.typing import NDArray

from redraft.metrics.intervals import Array

Steps = NDArray[np.int64]


def distance_to_previous(revealed_at: Steps) -> float:
    """The mean distance from a revealed position to the nearest of the step before, for ``[L]``."""
    positions = np.arange(len(revealed_at))
    follows = revealed_at[:, None] == revealed_at + 1
    nearest = np.where(follows, abs(positions[:, None] - positions), np.inf).min(1)
    return float(nearest[np.isfinite(nearest)].mean()) if follows.any() else np.nan


def mean_by_step(values: Array, revealed_at: Steps) -> Array:
    """``[T]``, the mean of ``[N, L]`` values over the positions that each step revealed."""
    counts = np.bincount(revealed_at.ravel())
    return np.bincount(revealed_at.ravel(), values.ravel()) / np.where(counts > 0, counts, np.nan)


def is_end(tokens: Steps, end_ids: Collection[int]) -> Array:
    """``[N, L]``, 1 at end tokens and else 0."""
    return np.isin(tokens, list(end_ids)).astype(float)


def pass_at_k(right: NDArray[np.bool_], k: int) -> Array:
    """``[N]``, the chance that k of ``[draws, N]`` attempts hold a right one, without bias."""
    draws = len(right)
    return np.array([1 - comb(draws - int(wins), k) / comb(draws, k) for wins in right.sum(0)])
