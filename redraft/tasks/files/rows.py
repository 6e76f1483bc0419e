"""Read a user's file into rows. Every complaint names the file, the row and the cause."""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from redraft.errors import RedraftError
from redraft.tasks.files.delimited import column_name, read_table

MAX_FILE_BYTES = 2 << 30
MAX_FIELD_CHARACTERS = 1_000_000
PLAIN_TEXT = (".txt", ".md")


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


def line_ends(path: Path) -> list[str]:
    """What ends each line of a text file. A last line with no end gets none."""
    return [*(end.decode() for end in re.findall(rb"\r\n?|\n", path.read_bytes())), ""]


def read_rows(path: Path, known: Collection[str]) -> Iterator[Row]:
    """The rows of a file, less the blank ones. A header is a line that holds a ``known`` column."""
    readers = {".jsonl": _jsonl, ".ndjson": _jsonl, ".json": _json, ".parquet": _parquet}
    suffix = path.suffix.lower()
    _check_file(path)
    if suffix in PLAIN_TEXT:
        rows = _lines(path)
    elif suffix in (".csv", ".tsv"):
        rows = read_table(path, read_text(path), known)
    elif suffix in readers:
        rows = readers[suffix](path)
    else:
        raise RedraftError(
            f"{path}: cannot read '{suffix}' files. Use JSONL, JSON, CSV, TSV, Parquet or TXT."
        )
    empty = True
    for place, fields in rows:
        row = _checked(f"{path}, {place}", fields)
        filled = any(str(value).strip() for value in row.fields.values())
        empty = empty and not filled
        if filled or "draft" in row.fields:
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


def _checked(place: str, fields: Any) -> Row:
    if not isinstance(fields, dict):
        raise RedraftError(
            f"{place}: expected an object with named fields, not {type(fields).__name__}."
        )
    if len({column_name(name) for name in fields}) < len(fields):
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
    return Row(
        place, {column_name(name): value for name, value in fields.items() if value is not None}
    )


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
