"""CSV and TSV files, as spreadsheets in any locale save them."""

import csv
import io
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from redraft.errors import RedraftError

_DELIMITERS = ",;\t|"


class _EmptyCell(str):
    """An empty string which, unlike one in JSON, may also mean that there is no value."""


EMPTY_CELL = _EmptyCell()


def column_name(cell: str) -> str:
    return cell.strip().lower()


def _header(path: Path, lines: list[str], known: Collection[str]) -> dict[str, Any]:
    """Check that the first line with any text is the header, and return the dialect it shows."""

    def known_columns(line: str, delimiter: str) -> int:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        return sum(column_name(cell) in known for cell in cells)

    filled = [(n, line) for n, line in enumerate(lines, 1) if line.strip(_DELIMITERS + ' "')]
    for number, line in filled:
        delimiter = max(
            "\t" + _DELIMITERS if path.suffix == ".tsv" else _DELIMITERS,
            key=lambda d: known_columns(line, d),
        )
        if known_columns(line, delimiter) == 0:
            continue
        if number != filled[0][0]:
            raise RedraftError(
                f"{path}, line {filled[0][0]}: there is a title above the header, which is on "
                f"line {number}. Delete the lines above the header."
            )
        return {"delimiter": delimiter, "skipinitialspace": f"{delimiter} " in line}
    if not filled:
        raise RedraftError(f"{path} is empty: it has no rows.")
    raise RedraftError(
        f"{path}, line {filled[0][0]}: the header has none of the columns "
        f"{', '.join(sorted(known))}. It reads: {filled[0][1][:80]}"
    )


def read_table(path: Path, text: str, known: Collection[str]) -> Iterator[tuple[str, Any]]:
    """The place and the named cells of each row. A header is a line with a ``known`` column."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    dialect = _header(path, text.split("\n", 20)[:20], known)
    reader = csv.reader(io.StringIO(text), strict=True, **dialect)
    names: list[str] = []
    line = 1
    try:
        for cells in reader:
            place, line = f"line {line}", reader.line_num + 1
            if not any(map(str.strip, cells)):
                continue
            if not names:
                names = [column_name(cell) for cell in cells]
                if twice := {name for name in names if name and names.count(name) > 1}:
                    raise RedraftError(
                        f"{path}, {place}: the column '{twice.pop()}' appears twice."
                    )
            elif any(map(str.strip, cells[len(names) :])):
                raise RedraftError(
                    f"{path}, {place}: {len(cells)} cells under a header of {len(names)}. "
                    f"Put quotes around text that holds {dialect['delimiter']!r}."
                )
            else:
                yield (
                    place,
                    {
                        name: cell or EMPTY_CELL
                        for name, cell in zip(names, cells, strict=False)
                        if name
                    },
                )
    except csv.Error as error:
        raise RedraftError(
            f"{path}, line {line}: a quote is misplaced or never closed ({error})."
        ) from error
