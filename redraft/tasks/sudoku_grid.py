"""6x6 and 9x9 Sudoku as infilling: the givens stand in the window, and each blank is one token."""

import random
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import groupby, islice, repeat
from math import isqrt
from typing import Any, ClassVar, Literal

from redraft.hashing import seed_from
from redraft.records import Infill
from redraft.settings import settings
from redraft.tasks.base import Split, Task
from redraft.tasks.files.rows import Row
from redraft.tasks.files.sources import generated

BLANKS = {6: 24, 9: 45}
_BOX_WIDTH = 3
# Digging a puzzle is slow, so training takes each in this many of its symmetric forms.
_FORMS_IN_TRAINING = 16


@cache
def _groups(size: int) -> list[tuple[int, int, int]]:
    """The numbers of each cell's row, column and box."""
    height, cells = size // _BOX_WIDTH, (divmod(cell, size) for cell in range(size * size))
    return [(r, size + c, 2 * size + r // height * height + c // _BOX_WIDTH) for r, c in cells]


def solutions(puzzle: list[int], rng: random.Random | None = None) -> Iterator[list[int]]:
    """Every full grid that agrees with a puzzle, in which 0 is a blank. ``rng`` shuffles them."""
    size, grid = isqrt(len(puzzle)), list(puzzle)
    groups, used = _groups(size), [0] * (3 * size)

    def taken(cell: int) -> int:
        row, column, box = groups[cell]
        return used[row] | used[column] | used[box]

    def toggle(cell: int, digit: int) -> None:
        for group in groups[cell]:
            used[group] ^= 1 << digit

    def fill(blanks: set[int]) -> Iterator[list[int]]:
        if not blanks:
            yield list(grid)
            return
        cell = max(blanks, key=lambda cell: (taken(cell).bit_count(), -cell))
        digits = [digit for digit in range(1, size + 1) if not taken(cell) >> digit & 1]
        for digit in rng.sample(digits, len(digits)) if rng else digits:
            grid[cell] = digit
            toggle(cell, digit)
            yield from fill(blanks - {cell})
            toggle(cell, digit)

    for cell, digit in enumerate(puzzle):
        if digit and taken(cell) >> digit & 1:
            return
        if digit:
            toggle(cell, digit)
    yield from fill({cell for cell, digit in enumerate(puzzle) if not digit})


def _dug(rng: random.Random, size: int) -> tuple[list[int], list[int]]:
    """A puzzle with one solution, and that solution."""
    while True:
        solution = next(solutions([0] * size**2, rng))
        puzzle = list(solution)
        for cell in rng.sample(range(size**2), size**2):
            puzzle[cell] = 0
            if len(list(islice(solutions(puzzle), 2))) > 1:
                puzzle[cell] = solution[cell]
            if puzzle.count(0) == BLANKS[size]:
                return puzzle, solution


def _shuffled(rng: random.Random, size: int, *grids: list[int]) -> list[str]:
    """The grids with their digits renamed, and their bands, stacks, rows and columns moved."""

    def lines(thickness: int) -> list[int]:
        starts = rng.sample(range(0, size, thickness), size // thickness)
        return [
            start + line for start in starts for line in rng.sample(range(thickness), thickness)
        ]

    rows, columns = lines(size // _BOX_WIDTH), lines(_BOX_WIDTH)
    names = ["0", *map(str, rng.sample(range(1, size + 1), size))]
    return ["".join(names[grid[r * size + c]] for r in rows for c in columns) for grid in grids]


def _problems(rng: random.Random, size: int, split: Split) -> Iterator[dict[str, Any]]:
    while True:
        forms = (_shuffled(rng, size, *grids) for grids in repeat(_dug(rng, size)))
        # A tenth of all full grids is for testing, so no test solution is ever trained on.
        own = (form for form in forms if (seed_from(form[1]) % 10 == 0) == (split == "test"))
        for puzzle, solution in islice(own, _FORMS_IN_TRAINING if split == "train" else 1):
            yield {"puzzle": puzzle, "solution": solution}


@settings
class SudokuGrid(Task):
    """Grids row by row, with 0 or a dot for a blank. Only a whole valid grid is right.

    Attributes:
        size: of generated puzzles, which have one solution. A file may hold either size.
    """

    size: Literal[6, 9] = 9

    required: ClassVar = {"puzzle": ()}
    default_sizes: ClassVar = {"train": 4000, "validation": 500, "test": 500}
    alphabet = "123456789"

    def source(self, split: Split) -> Iterator[Row]:
        return generated(_problems(random.Random(seed_from(self.seed, split)), self.size, split))

    def parse(self, row: dict[str, Any]) -> dict[str, Any]:
        puzzle = "".join(str(row["puzzle"]).split()).replace(".", "0")
        size = isqrt(len(puzzle))
        if len(puzzle) not in (36, 81) or not set(puzzle) <= set(f"0{self.alphabet[:size]}"):
            raise ValueError(
                f"'puzzle' should be the 36 or 81 digits of a grid, not {puzzle[:40]!r}. In a "
                "spreadsheet, format the column as text"
            )
        if "0" not in puzzle:
            raise ValueError("the puzzle has no blank")
        return {"prompt": "", **row, "puzzle": puzzle}

    def infill(self, row: Mapping[str, Any]) -> Infill:
        runs = ("".join(run) for _, run in groupby(row["puzzle"], key="0".__eq__))
        return [len(run) if "0" in run else run for run in runs]

    def reply(self, row: Mapping[str, Any]) -> str | None:
        grid = next(solutions(list(map(int, row["puzzle"]))), None)
        return "".join(map(str, grid)) if grid else None

    def grade(self, text: str, row: Mapping[str, Any]) -> float:
        puzzle, grid = row["puzzle"], "".join(text.split())
        if len(grid) != len(puzzle) or not set(grid) <= set(self.alphabet[: isqrt(len(puzzle))]):
            return 0.0
        keeps_givens = all(given in ("0", said) for given, said in zip(puzzle, grid, strict=True))
        return float(keeps_givens and any(solutions(list(map(int, grid)))))
