"""How many positions each step reveals, and from which block."""

from collections.abc import Callable, Sequence
from itertools import accumulate, groupby, pairwise
from numbers import Integral
from typing import NamedTuple

from redraft.errors import RedraftError

Schedule = Callable[[int, int], list[int]]
PROGRESSIVE_POWER = 1.5


class Step(NamedTuple):
    """Step ``number`` of ``total`` takes ``reveals`` of the ``masks`` that are left in its block.

    Block number ``block`` is ``[begin:end]`` of the positions to fill, and has ``steps_left`` with
    this one.
    """

    number: int
    total: int
    reveals: int
    masks: int
    begin: int
    end: int
    opens_block: bool
    steps_left: int
    block: int = 0

    @property
    def closes_block(self) -> bool:
        """Whether it reveals all that is left of its block."""
        return self.steps_left == 1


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


def single(length: int, steps: int) -> list[int]:
    """One a step and the rest at the end, which leaves the pace to a threshold or an order."""
    return [1] * (steps - 1) + [length - steps + 1]


def rounded(length: int, steps: int) -> list[int]:
    """dllm's: the masks that are left over the steps that are left, rounded."""
    counts = []
    for left in range(steps, 0, -1):
        counts.append(round(length / left))
        length -= counts[-1]
    return counts


SCHEDULES: dict[str, Schedule] = {
    "even": even,
    "rounded": rounded,
    "progressive": progressive,
    "single": single,
}


def _counts(schedule: Schedule, masks: int, steps: int) -> list[int]:
    """The schedule's counts, cut off where they pass ``masks``. The last takes what is left."""
    counts = list(schedule(masks, steps))
    if not 0 < len(counts) <= steps or not all(isinstance(n, Integral) and n >= 0 for n in counts):
        raise RedraftError(
            f"sampler.schedule gave {counts!s:.80} for {masks} positions in {steps} steps. It "
            "should give a whole number, not below 0, for each step."
        )
    totals = [0, *(min(int(total), masks) for total in accumulate(counts[:-1])), masks]
    return [after - before for before, after in pairwise(totals)]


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
    shares = [after - before for before, after in pairwise(done)]
    return steps_of(edges, shares, schedule, steps)


def steps_of(
    edges: Sequence[int], shares: Sequence[int], schedule: Schedule, total: int, extra: int = 0
) -> list[Step]:
    """The blocks between ``edges``, each with its share of the steps and ``extra`` after those."""
    sizes = (end - begin for begin, end in pairwise(edges))
    counts = [_counts(schedule, n, min(share, n)) for n, share in zip(sizes, shares, strict=True)]
    return laid_out(edges, counts, total, extra)


def laid_out(
    edges: Sequence[int], reveals: Sequence[list[int]], total: int, extra: int = 0
) -> list[Step]:
    """The same, from the counts of each block's steps."""
    planned: list[Step] = []
    for block, ((begin, end), counts) in enumerate(zip(pairwise(edges), reveals, strict=True)):
        masks = sum(counts)
        for index, count in enumerate([*counts, *[0] * extra]):
            place = begin, end, index == 0, max(1, len(counts) - index), block
            planned.append(Step(len(planned), total, count, masks, *place))
            masks -= count
    return planned


def reveals_for(gaps: int, planned: Sequence[Step], schedule: Schedule) -> list[int]:
    """Each step's count for a window with so many masks. A block with few of them ends early."""
    if gaps == planned[-1].end:
        return [step.reveals for step in planned]
    reveals: list[int] = []
    for (begin, end), block in groupby(planned, lambda step: (step.begin, step.end)):
        steps, masks = len(list(block)), max(0, min(end, gaps) - begin)
        counts = _counts(schedule, masks, min(steps, masks)) if masks else []
        reveals += counts + [0] * (steps - len(counts))
    return reveals
