"""How many positions each step reveals, and from which block."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

Schedule = Callable[[int, int], list[int]]
PROGRESSIVE_POWER = 1.5


class Step(NamedTuple):
    """Step ``number`` of ``total`` reveals ``reveals`` positions of ``window[begin:end]``."""

    number: int
    total: int
    reveals: int
    begin: int
    end: int
    opens_block: bool


def even(length: int, steps: int) -> list[int]:
    """Equal counts, with the remainder going to the first steps."""
    share, remainder = divmod(length, steps)
    return [share + (step < remainder) for step in range(steps)]


def progressive(length: int, steps: int) -> list[int]:
    """Rising counts: after step i of T, i + (L - T) (i / T)^1.5 positions are revealed."""
    totals = [
        i + round((length - steps) * (i / steps) ** PROGRESSIVE_POWER) for i in range(steps + 1)
    ]
    return sorted(after - before for before, after in pairwise(totals))


SCHEDULES: dict[str, Schedule] = {"even": even, "progressive": progressive}


def plan(
    length: int, steps: int, schedule: Schedule, block_length: int | None = None
) -> list[Step]:
    """min(``steps``, ``length``) steps that reveal every position once, block by block.

    Blocks share the steps in proportion to their size, and merge if there are too few steps.
    """
    steps = min(steps, length)
    edges = [*range(0, length, block_length or length), length]
    blocks = min(len(edges) - 1, steps)
    edges = [edges[(len(edges) - 1) * i // blocks] for i in range(blocks + 1)]
    spare_steps, spare_length = steps - blocks, max(length - blocks, 1)
    done = [i + -(-spare_steps * (edge - i) // spare_length) for i, edge in enumerate(edges)]
    planned: list[Step] = []
    for (begin, end), (before, after) in zip(pairwise(edges), pairwise(done), strict=True):
        for index, count in enumerate(schedule(end - begin, after - before)):
            planned.append(Step(len(planned), steps, count, begin, end, opens_block=index == 0))
    return planned
