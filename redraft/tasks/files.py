"""Read a user's file into rows. Every complaint names the file, the row and the cause."""

import csv
import io
import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from redraft.errors import RedraftError

MAX_FILE_BYTES = 2 << 30
MAX_FIELD_CHARACTERS = 1_000_000
PLAIN_TEXT = (".txt", ".md")
_DELIMITERS = ",;\t|"


class Row(NamedTuple):
    """``place`` says where the row stands, for messages. Names in ``fields`` are lower case."""

    place: str
    fields: dict[str, Any]


def read_text(path: Path) -> str:
    """A UTF-8 file's text, without a byte order mark and with plain line ends."""
    _check_file(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = path.read_bytes()[: error.start].count(b"\n") + 1
        raise RedraftError(
            f"{path}, line {line}: the encoding is not UTF-8. Save it as UTF-8."
        ) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise RedraftError(f"{path}, line {line}: a NUL byte, so the encoding is not UTF-8 text.")
    return text


def read_rows(path: Path, known: Collection[str]) -> Iterator[Row]:
    """The rows of a file, less the blank ones. A header is a line that holds a ``known`` column."""
    readers = {".jsonl": _jsonl, ".ndjson": _jsonl, ".json": _json, ".parquet": _parquet}
    suffix = path.suffix.lower()
    _check_file(path)
    if suffix in PLAIN_TEXT:
        rows = _lines(path)
    elif suffix in (".csv", ".tsv"):
        rows = _table(path, known)
    elif suffix in readers:
        rows = readers[suffix](path)
    else:
        raise RedraftError(
            f"{path}: cannot read '{suffix}' files. Use JSONL, JSON, CSV, TSV, Parquet or TXT."
        )
    empty = True
    for place, fields in rows:
        row = _checked(f"{path}, {place}", fields)
        empty = empty and not any(map(_filled, row.fields.values()))
        if suffix in PLAIN_TEXT or "draft" in row.fields or any(map(_filled, row.fields.values())):
            yield row
    if empty:
        raise RedraftError(f"{path} is empty: it has no rows.")


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise RedraftError(
            f"{path} {'is a folder, not a file' if path.is_dir() else 'does not exist'}."
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise RedraftError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GB. Split it.")


def _filled(value: Any) -> bool:
    return value is not None and str(value).strip() != ""


def _name(column: str) -> str:
    return column.strip().lower()


def _checked(place: str, fields: Any) -> Row:
    if not isinstance(fields, dict):
        raise RedraftError(
            f"{place}: expected an object with named fields, not {type(fields).__name__}."
        )
    if len({_name(name) for name in fields}) < len(fields):
        raise RedraftError(
            f"{place}: two fields differ only in case or spaces: {', '.join(fields)}."
        )
    for name, value in fields.items():
        if not isinstance(value, str):
            continue
        if len(value) > MAX_FIELD_CHARACTERS:
            raise RedraftError(
                f"{place}: '{name}' is over the limit of {MAX_FIELD_CHARACTERS:,} characters."
            )
        if not value.isascii() and value.encode(errors="replace").decode() != value:
            raise RedraftError(
                f"{place}: '{name}' holds half of a surrogate pair, which is not text."
            )
    return Row(place, {_name(name): value for name, value in fields.items() if value is not None})


def _lines(path: Path) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(read_text(path).removesuffix("\n").split("\n"), 1):
        yield f"line {number}", {"draft": line}


def _parse(path: Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        hint = (
            " A file with one object a line should end in .jsonl." if "Extra" in error.msg else ""
        )
        raise RedraftError(f"{path}, line {line}: not valid JSON ({error.msg}).{hint}") from error


def _jsonl(path: Path) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            yield f"line {number}", _parse(path, line, number)


def _json(path: Path) -> Iterator[tuple[str, Any]]:
    rows = _parse(path, read_text(path).rstrip() or "[]", 1)
    for number, fields in enumerate(rows if isinstance(rows, list) else [rows], 1):
        yield f"row {number}", fields


def _parquet(path: Path) -> Iterator[tuple[str, Any]]:
    import pyarrow.parquet

    try:
        batches = pyarrow.parquet.ParquetFile(path).iter_batches()
        for number, fields in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield f"row {number}", fields
    except pyarrow.ArrowException as error:
        raise RedraftError(f"{path}: not a readable Parquet file ({error}).") from error


def _header(path: Path, lines: list[str], known: Collection[str]) -> str:
    """Check that the first line with any text is the header, and return its delimiter."""

    def known_columns(line: str, delimiter: str) -> int:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        return sum(_name(cell) in known for cell in cells)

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
        return delimiter
    if not filled:
        raise RedraftError(f"{path} is empty: it has no rows.")
    raise RedraftError(
        f"{path}, line {filled[0][0]}: the header has none of the columns "
        f"{', '.join(sorted(known))}. It reads: {filled[0][1][:80]}"
    )


def _table(path: Path, known: Collection[str]) -> Iterator[tuple[str, Any]]:
    text = read_text(path)
    csv.field_size_limit(MAX_FILE_BYTES - 1)
    delimiter = _header(path, text.split("\n", 20)[:20], known)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    names: list[str] = []
    line = 1
    try:
        for cells in reader:
            place, line = f"line {line}", reader.line_num + 1
            if not any(map(_filled, cells)):
                continue
            if not names:
                names = [_name(cell) for cell in cells]
                if twice := {name for name in names if name and names.count(name) > 1}:
                    raise RedraftError(
                        f"{path}, {place}: the column '{twice.pop()}' appears twice."
                    )
            elif any(map(_filled, cells[len(names) :])):
                raise RedraftError(
                    f"{path}, {place}: {len(cells)} cells under a header of {len(names)}. "
                    f"Put quotes around text that holds {delimiter!r}."
                )
            else:
                yield (
                    place,
                    {name: cell for name, cell in zip(names, cells, strict=False) if name and cell},
                )
    except csv.Error as error:
        raise RedraftError(
            f"{path}, line {line}: a quote is misplaced or never closed ({error})."
        ) from error
