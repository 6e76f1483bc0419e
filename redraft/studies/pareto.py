"""The Pareto frontier of quality against similarity, and its knees."""

import math
from collections.abc import Sequence

Point = tuple[float, float]


def frontier(points: Sequence[Point]) -> list[int]:
    """The (similarity, gain) points that no other beats on both, by falling similarity.

    Of equal points the first is kept.
    """
    defined = [i for i, point in enumerate(points) if all(map(math.isfinite, point))]
    kept: list[int] = []
    for index in sorted(defined, key=lambda i: (-points[i][0], -points[i][1])):
        if not kept or points[index][1] > points[kept[-1]][1]:
            kept.append(index)
    return kept


def knees(points: Sequence[Point], count: int = 3) -> list[int]:
    """The frontier's points with the largest concave turns, the sharpest first.

    Both axes are scaled to the frontier's range, so that their units do not matter.
    """
    path = frontier(points)
    if len(path) < 3:
        return []
    (x_first, y_first), (x_last, y_last) = points[path[0]], points[path[-1]]

    def slope(a: int, b: int) -> float:
        (xa, ya), (xb, yb) = points[a], points[b]
        return math.atan2((yb - ya) / (y_last - y_first), (xb - xa) / (x_last - x_first))

    turns = {
        b: slope(a, b) - slope(b, c) for a, b, c in zip(path, path[1:], path[2:], strict=False)
    }
    return sorted((i for i in turns if turns[i] > 0), key=lambda i: -turns[i])[:count]


def recommend(points: Sequence[Point], floor: float) -> int | None:
    """The point with the most gain among those at least as similar as ``floor``."""
    allowed = [index for index in frontier(points) if points[index][0] >= floor]
    return allowed[-1] if allowed else None
