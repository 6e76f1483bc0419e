"""Read a user's file into rows. Every complaint names the file, the row and the cause."""

import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from redraft import markup
from redraft.errors import RedraftError
from redraft.tasks.files.delimited import column_name, read_table
from redraft.tasks.files.json_rows import read_json, read_jsonl
from redraft.tasks.files.located import Located

MAX_FILE_BYTES = 2 << 30
MAX_FIELD_CHARACTERS = 1_000_000
MAX_DEPTH = 32


class Row(NamedTuple):
    """``place`` says where the row stands, for messages. Names in ``fields`` are lower case.

    A row of plain text has no ``id`` column, and goes by the number of its first line.
    """

    place: str
    fields: dict[str, Any]
    is_plain_text: bool = False

    @property
    def number(self) -> int:
        """Of its line, or of its row in a format that has no lines. The first is 1."""
        return int(self.place.rpartition(" ")[2])


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is a gzip file."""
    _check_file(path)
    return _unzipped(path) if path.suffix.lower() == ".gz" else path.read_bytes()


def read_text(path: Path) -> str:
    """A UTF-8 file's text, without a byte order mark and with plain line ends."""
    content = read_bytes(path)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise RedraftError(
            f"{path}, line {line}: the encoding is not UTF-8. Save it as UTF-8."
        ) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise RedraftError(f"{path}, line {line}: a NUL byte, so the encoding is not UTF-8 text.")
    return text


def read_yaml(path: Path) -> Any:
    """A user's YAML file."""
    try:
        return yaml.load(read_text(path.expanduser()), _NoRepeats)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise RedraftError(f"{path} is not valid YAML: {cause:.300}") from error


class _NoRepeats(yaml.SafeLoader):
    """PyYAML would keep the last of two equal keys, and say nothing."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = Counter(str(key.value) for key, _ in node.value)
        for key in (key for key, count in keys.items() if count > 1):
            raise ValueError(f"'{key}' is there twice")
        return super().construct_mapping(node, deep)


def _unzipped(path: Path) -> bytes:
    try:
        with gzip.open(path) as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise RedraftError(f"{path}: not a whole gzip file ({error}).") from error
    if len(content) > MAX_FILE_BYTES:
        raise RedraftError(f"{path} unpacks to over the limit of {MAX_FILE_BYTES >> 30} GB.")
    return content


def format_of(path: Path) -> str:
    """Its suffix in lower case, which for a gzip file is that of its content."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_plain_text(path: Path) -> bool:
    """Whether its lines are drafts, with no columns."""
    return format_of(path) in (".txt", ".md")


def read_rows(
    path: Path, known: Collection[str], paragraphs: bool = False, locates: bool = False
) -> Iterator[Row]:
    """The rows of a file, less the blank ones. A header is a line that holds a ``known`` column.

    Args:
        paragraphs: whether lines of plain text that belong together are one row.
        locates: whether the texts are ``Located``, in all formats but Parquet.
    """
    suffix = format_of(path)
    _check_file(path)
    if is_plain := is_plain_text(path):
        rows = _lines(read_text(path).removesuffix("\n"), paragraphs, locates)
    elif suffix in (".csv", ".tsv"):
        rows = read_table(path, read_text(path), known, locates)
    elif suffix in (".jsonl", ".ndjson"):
        rows = read_jsonl(path, read_text(path), locates)
    elif suffix == ".json":
        rows = read_json(path, read_text(path), known, locates)
    elif suffix == ".parquet":
        rows = _parquet(path)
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
            yield row._replace(is_plain_text=is_plain)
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
        _check_value(f"{place}: '{name}'", value)
    # pandas writes NaN for a missing value.
    return Row(place, {column_name(k): x for k, x in fields.items() if x is not None and x == x})


def _check_value(what: str, value: Any, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise RedraftError(f"{what} is nested over the limit of {MAX_DEPTH} levels.")
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _check_value(what, item, depth + 1)
    elif isinstance(value, str):
        if len(value) > MAX_FIELD_CHARACTERS:
            raise RedraftError(f"{what} is over the limit of {MAX_FIELD_CHARACTERS:,} characters.")
        if not value.isascii() and value.encode(errors="replace").decode() != value:
            raise RedraftError(f"{what} holds half of a surrogate pair, which is not text.")


def _lines(text: str, paragraphs: bool, locates: bool) -> Iterator[tuple[str, Any]]:
    lines = (match.span() for match in re.finditer("^.*", text, re.MULTILINE))
    number = 1
    for span in markup.paragraphs(text) if paragraphs else lines:
        draft = text[slice(*span)]
        spell = str if paragraphs else lambda line: line.replace("\n", " ")
        yield f"line {number}", {"draft": Located.at(draft, span, spell) if locates else draft}
        number += draft.count("\n") + 1


def _parquet(path: Path) -> Iterator[tuple[str, Any]]:
    import pyarrow.parquet

    try:
        batches = pyarrow.parquet.ParquetFile(path).iter_batches()
        for number, fields in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield f"row {number}", fields
    except pyarrow.ArrowException as error:
        raise RedraftError(f"{path}: not a readable Parquet file ({error}).") from error
