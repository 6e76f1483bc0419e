"""4x4 Sudoku, written as 16 digits row by row, with 0 for a blank."""

import random
import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import permutations
from typing import Any, ClassVar

from redraft.hashing import seed_from
from redraft.tasks.base import Split, Task
from redraft.tasks.files.rows import Row
from redraft.tasks.files.sources import generated
from redraft.tasks.graders import answers

CELLS, BLANKS = 16, 8
_LISTED_GRIDS = re.compile(r"(?<![0-9])[0-9]{16}(?:,?\s+(?:or|and)\s+[0-9]{16})*(?![0-9])")
_EXAMPLE_PUZZLE, _EXAMPLE_SOLUTION = "1030040220400301", "1234341221434321"


@cache
def _grids() -> list[str]:
    """All 288 full grids."""
    grids = [""]
    for _ in range(4):
        longer = (grid + "".join(row) for grid in grids for row in permutations("1234"))
        grids = [grid for grid in longer if _no_clash(grid)]
    return grids


def _no_clash(grid: str) -> bool:
    columns = [grid[column::4] for column in range(4)]
    boxes = [grid[corner : corner + 2] + grid[corner + 4 : corner + 6] for corner in (0, 2, 8, 10)]
    return all(len(set(group)) == len(group) for group in columns + boxes)


def solutions(puzzle: str) -> list[str]:
    """Every full grid that agrees with the puzzle's givens."""
    return list(filter(re.compile(puzzle.replace("0", ".")).fullmatch, _grids()))


def stated_grids(text: str) -> list[str]:
    """The digits that a reply gives as its grid. A hedge gives several."""
    reply = answers.own_turn(text)
    inside = answers.tagged(reply)
    marked = " or ".join(answers.boxed(inside or reply)) or inside
    if listed := _LISTED_GRIDS.findall(marked or reply):
        return re.findall("[0-9]+", listed[-1])
    parts = re.sub(r"4\s*x\s*4|2\s*x\s*2|(?i:row)\s*\d\s*:", "", marked or "").split(" or ")
    grids = ["".join(re.findall("[0-9]", part)) for part in parts]
    return [grid for grid in grids if len(grid) == CELLS] or ["".join(grids)[:CELLS]]


def _share_right(grid: str, puzzle: str) -> float:
    blanks = [cell for cell in range(CELLS) if puzzle[cell] == "0"]
    right = max(sum(grid[cell] == s[cell] for cell in blanks) for s in solutions(puzzle))
    altered = any(given not in ("0", said) for given, said in zip(puzzle, grid, strict=True))
    return min(right, len(blanks) - altered) / len(blanks)


def _problems(rng: random.Random, split: Split) -> Iterator[dict[str, Any]]:
    while True:
        solution, blanks = rng.choice(_grids()), rng.sample(range(CELLS), BLANKS)
        puzzle = "".join("0" if cell in blanks else digit for cell, digit in enumerate(solution))
        if (seed_from(puzzle) % 10 == 0) == (split == "test") and puzzle != _EXAMPLE_PUZZLE:
            yield {"puzzle": puzzle, "solution": solution}


def _digits(value: Any, column: str) -> str:
    digits = "".join(str(value).lstrip("'").split())
    if not re.fullmatch("[0-4]{1,16}", digits):
        raise ValueError(
            f"'{column}' should be 16 digits from 0 to 4, not {str(value)[:40]!r}. "
            "In a spreadsheet, format the column as text"
        )
    return digits.zfill(CELLS)  # A spreadsheet drops the zeros in front.


class Sudoku(Task):
    required: ClassVar = {"puzzle": (), "solution": ()}
    default_prompt = (
        "Complete a 4x4 Sudoku. It is written as 16 digits, row by row, with 0 for an empty cell. "
        f"Every row, column and 2x2 box must hold 1, 2, 3 and 4. {answers.FORMAT}, as 16 "
        "digits.\n\n"
        f"Puzzle: {_EXAMPLE_PUZZLE}\n<reasoning>\nThe rows are 1030, 0402, 2040 and 0301. "
        "Row 1 lacks 2 and 4, and column 2 has a 4, so it is 1234. "
        "Row 2 lacks 1 and 3, and column 1 has a 1, so it is 3412. "
        "Row 3 lacks 1 and 3, and column 2 has a 3, so it is 2143. "
        "Row 4 lacks 2 and 4, and column 1 has a 2, so it is 4321.\n"
        f"</reasoning>\n<answer>\n{_EXAMPLE_SOLUTION}\n</answer>\n\nPuzzle: {{puzzle}}"
    )
    default_prefill = answers.PREFILL
    default_sizes: ClassVar = {"train": 4000, "validation": 256, "test": 256}
    gives_partial_credit = True

    def source(self, split: Split) -> Iterator[Row]:
        return generated(_problems(random.Random(seed_from(self.seed, split)), split))

    def parse(self, row: dict[str, Any]) -> dict[str, Any]:
        puzzle, solution = (_digits(row[column], column) for column in ("puzzle", "solution"))
        if "0" not in puzzle:
            raise ValueError(f"the puzzle {puzzle} has no blank")
        if solution not in solutions(puzzle):
            raise ValueError(
                f"{solution} does not solve {puzzle}. A spreadsheet rounds numbers to 15 digits, "
                "unless their column is formatted as text"
            )
        return {**row, "puzzle": puzzle, "solution": solution}

    def reply(self, row: Mapping[str, Any]) -> str:
        return answers.in_format(row["solution"])

    def grade(self, text: str, row: Mapping[str, Any]) -> float:
        """The share of blanks that match the closest solution; below 1 if a given was altered."""
        return min(_share_right(grid.ljust(CELLS), row["puzzle"]) for grid in stated_grids(text))
