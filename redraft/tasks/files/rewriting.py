"""A user's file with other drafts in it. In a text format, every other byte stays."""

import codecs
import gzip
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from itertools import chain, repeat
from pathlib import Path

from redraft.tasks.files.delimited import column_name
from redraft.tasks.files.located import Located
from redraft.tasks.files.rows import Row, format_of, read_bytes

_LINE_END = re.compile(r"\r\n?|\n")


def _spliced(text: str, values: Iterable[tuple[Located, str]]) -> str:
    """``text`` has the file's own line ends, each of which a span counts as one character."""
    pairs = [match.start() - n for n, match in enumerate(re.finditer("\r\n", text))]
    usual, pieces, done = next(iter(_LINE_END.findall(text)), "\n"), [], 0
    for old, new in sorted(values, key=lambda pair: pair[0].span):
        begin, end = (at + bisect_left(pairs, at) for at in old.span)
        first, *lines = old.spell(new).split("\n")
        ends = chain(_LINE_END.findall(text, begin, end), repeat(usual))
        pieces += [text[done:begin], first, *(next(ends) + line for line in lines)]
        done = end
    return "".join([*pieces, text[done:]])


def _parquet(path: Path, column: str, texts: Mapping[int, str]) -> bytes:
    import pyarrow.parquet

    table, file = pyarrow.parquet.read_table(path), pyarrow.BufferOutputStream()
    index = list(map(column_name, table.column_names)).index(column)
    values = [texts.get(row, old) for row, old in enumerate(table.column(index).to_pylist())]
    field = table.field(index)
    pyarrow.parquet.write_table(
        table.set_column(index, field, pyarrow.array(values, field.type)), file
    )
    return file.getvalue().to_pybytes()


def rewritten(path: Path, column: str, changes: Iterable[tuple[Row, str]]) -> bytes:
    """The file, with a new text in ``column`` for each of these rows, which are ``Located``."""
    if format_of(path) == ".parquet":
        return _parquet(path, column, {row.number - 1: text for row, text in changes})
    content = read_bytes(path)
    text = _spliced(
        content.decode("utf-8-sig"), ((row.fields[column], new) for row, new in changes)
    )
    content = text.encode("utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8")
    return gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content
