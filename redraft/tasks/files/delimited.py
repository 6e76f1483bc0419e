"""CSV and TSV files, as spreadsheets in any locale save them."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from redraft.errors import RedraftError
from redraft.tasks.files.located import Located

_DELIMITERS = ",;\t|"


class _EmptyCell(str):
    """An empty string which, unlike one in JSON, may also mean that there is no value."""


EMPTY_CELL = _EmptyCell()


def column_name(cell: str) -> str:
    return cell.strip().lower()


def _header(path: Path, lines: list[str], known: Collection[str]) -> tuple[int, dict[str, Any]]:
    """The number of the header's line, and the dialect that it shows."""

    def cells(line: str, delimiter: str) -> list[str]:
        found = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        return [column_name(cell) for cell in found if cell.strip()]

    filled = [n for n, line in enumerate(lines, 1) if line.strip(_DELIMITERS + ' "')]
    if not filled:
        raise RedraftError(f"{path} is empty: it has no rows.")
    delimiters = "\t" * (".tsv" in path.suffixes) + _DELIMITERS
    names = {(n, d): cells(lines[n - 1], d) for n in filled for d in delimiters}
    counts = {reading: len(set(known) & set(found)) for reading, found in names.items()}
    number, delimiter = header = max(counts, key=counts.__getitem__)
    if counts[header] == 0:
        raise RedraftError(
            f"{path}, line {filled[0]}: the header has none of the columns "
            f"{', '.join(sorted(known))}. It reads: {lines[filled[0] - 1][:80]}"
        )
    # With one known name in it, it could be a row, unless the lines above it are narrower.
    above = [len(names[n, delimiter]) for n in filled if n < number]
    if counts[header] == 1 and max(above, default=0) >= len(names[header]):
        raise RedraftError(
            f"{path}, line {filled[0]}: this could be a row, or a title above the header on line "
            f"{number}. Put the header first."
        )
    spaced = f"{delimiter} " in lines[number - 1]
    return number, {"delimiter": delimiter, "skipinitialspace": spaced}


def _swallows_rows(cells: list[str], names: list[str], delimiter: str) -> bool:
    """Whether a quoted cell of several lines is more likely a stray quote, and the rows after."""
    for column, cell in enumerate(cells):
        _, *lines = cell.split("\n")
        if not lines or len(names) < 2:
            continue
        widths = [line.count(delimiter) for line in lines]
        # Text is full of commas, so there the lines must also go on counting the rows.
        numbered = re.fullmatch(r"[0-9]{1,9}", cells[0])
        counts_on = numbered and lines[0].startswith(f"{int(numbered[0]) + 1}{delimiter}")
        in_step = widths == [len(names) - 1] * (len(lines) - 1) + [column] and any(widths)
        if in_step and (delimiter == "\t" or counts_on):
            return True
    return False


def _spelled(value: str, is_quoted: bool, delimiter: str) -> str:
    if is_quoted or delimiter in value or "\n" in value or value.startswith(('"', " ")):
        return '"' + value.replace('"', '""') + '"'
    return value


def _located(cells: list[str], text: str, at: int, dialect: dict[str, Any]) -> Iterator[str]:
    """The cells of the row that starts ``at`` this place in ``text``."""
    for cell in cells:
        while dialect["skipinitialspace"] and text.startswith(" ", at):
            at += 1
        is_quoted = text.startswith('"', at)
        end = at + len(cell) + is_quoted * (2 + cell.count('"'))
        spell = partial(_spelled, is_quoted=is_quoted, delimiter=dialect["delimiter"])
        yield Located.at(cell, (at, end), spell)
        at = end + 1


def read_table(
    path: Path, text: str, known: Collection[str], locates: bool = False
) -> Iterator[tuple[str, Any]]:
    """The place and the named cells of each row. A header is a line with a ``known`` column."""
    starts = [0, *(match.end() for match in re.finditer("\n", text))] if locates else []
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    first, dialect = _header(path, text.split("\n", 20)[:20], known)
    reader = csv.reader(islice(io.StringIO(text), first - 1, None), strict=True, **dialect)
    line = first
    try:
        names = [column_name(cell) for cell in next(reader)]
        for twice in {name for name in names if name and names.count(name) > 1}:
            raise RedraftError(f"{path}, line {line}: the column '{twice}' appears twice.")
        line = first + reader.line_num
        for cells in reader:
            cells = list(_located(cells, text, starts[line - 1], dialect)) if locates else cells
            place, line = f"line {line}", first + reader.line_num
            if any(map(str.strip, cells[len(names) :])):
                raise RedraftError(
                    f"{path}, {place}: {len(cells)} cells under a header of {len(names)}. "
                    f"Put quotes around text that holds {dialect['delimiter']!r}."
                )
            if _swallows_rows(cells, names, dialect["delimiter"]):
                raise RedraftError(
                    f"{path}, {place}: a quote opens here and closes on line {line - 1}, around "
                    'what looks like more rows. Write a quote in a text as "", inside quotes.'
                )
            if any(map(str.strip, cells)):
                named = zip(names, cells, strict=False)
                yield place, {name: cell or EMPTY_CELL for name, cell in named if name}
    except csv.Error as error:
        raise RedraftError(
            f"{path}, line {line}: a quote is misplaced or never closed ({error})."
        ) from error
