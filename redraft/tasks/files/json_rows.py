"""JSON and JSONL files, in the layouts that people and pandas write."""

import json
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from redraft.errors import RedraftError
from redraft.tasks.chat import is_chat
from redraft.tasks.files.delimited import column_name
from redraft.tasks.files.located import Located


def _locating(offset: int) -> Callable[[str], Any]:
    """``json.loads``, with strings that are ``Located``, for text that starts at ``offset``."""

    def parse_string(text: str, begin: int, strict: bool) -> tuple[str, int]:
        value, end = json.decoder.scanstring(text, begin, strict)  # type: ignore[attr-defined]
        spell = partial(json.dumps, ensure_ascii=text[begin:end].isascii())
        return Located.at(value, (offset + begin - 1, offset + end), spell), end

    decoder: Any = json.JSONDecoder()
    decoder.parse_string = parse_string
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    return decoder.decode


def _parse(path: Path, text: str, first_line: int, loads: Callable[[str], Any]) -> Any:
    try:
        value = loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        hint = " A file with one object a line should end in .jsonl." * ("Extra" in error.msg)
        raise RedraftError(f"{path}, line {line}: not valid JSON ({error.msg}).{hint}") from error
    except (RecursionError, ValueError) as error:
        cause = (
            "a number is too long" if isinstance(error, ValueError) else "it is nested too deeply"
        )
        raise RedraftError(f"{path}, line {first_line}: {cause}.") from error
    return value


def _row(value: Any) -> Any:
    is_bare_chat = is_chat(value) and all("content" in turn for turn in value)
    return {"messages": value} if is_bare_chat else value


def read_jsonl(path: Path, text: str, locates: bool = False) -> Iterator[tuple[str, Any]]:
    """The place and the value of each line."""
    offset = 0
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            loads = _locating(offset) if locates else json.loads
            yield f"line {number}", _row(_parse(path, line, number, loads))
        offset += len(line) + 1


def _rows_of_object(path: Path, table: dict[str, Any], known: Collection[str]) -> list[Any]:
    """An object is one row, unless it is a whole table in one of pandas' orientations."""
    values = list(table.values())
    if not any(column_name(name) in known for name in table):
        if isinstance(names := table.get("columns"), list) and isinstance(table.get("data"), list):
            rows = (row if isinstance(row, list) else [] for row in table["data"])
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
        if len(lists := [value for value in values if isinstance(value, list)]) == 1:
            return lists[0]
        return values if all(isinstance(value, dict) for value in values) else [table]
    if all(isinstance(column, dict) for column in values):
        labels = dict.fromkeys(label for column in values for label in column)
        return [{name: column.get(label) for name, column in table.items()} for label in labels]
    if not all(isinstance(column, list) and not is_chat(column) for column in values):
        return [table]
    if len(set(map(len, values))) > 1:
        sizes = ", ".join(f"{name} has {len(column)}" for name, column in table.items())
        raise RedraftError(f"{path}: its columns differ in length: {sizes}.")
    return [dict(zip(table, row, strict=True)) for row in zip(*values, strict=True)]


def read_json(
    path: Path, text: str, known: Collection[str], locates: bool = False
) -> Iterator[tuple[str, Any]]:
    """The place and the value of each row. A ``known`` name marks a column."""
    value = _row(_parse(path, text.rstrip() or "[]", 1, _locating(0) if locates else json.loads))
    rows = _rows_of_object(path, value, known) if isinstance(value, dict) else value
    for number, row in enumerate(rows if isinstance(rows, list) else [rows], 1):
        yield f"row {number}", _row(row)
