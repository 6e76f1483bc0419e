"""From the cells of a row, as tools save them, to the values of a task's columns."""

import ast
import difflib
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from redraft.records import Chat
from redraft.tasks.chat import checked_chat, is_chat

Fields = dict[str, Any]
_SPREADSHEET_ERROR = re.compile(r"#(?:[A-Z/0]+[!?]|N/A)")
_PRINTED_LIST = re.compile(
    r"""\[\s*(?:(?:\d+,\s*)?['"]|\{\s*['"](?:role|content)['"]).*\]""", re.DOTALL
)
_REPLY = re.compile(
    r"(?:model_|generated_)?(?:responses?|completions?|generations?|predictions?|outputs?|reply)"
    r"|model_answer|generated_text"
)


def renamed(fields: Fields, names: Mapping[str, str | None]) -> Fields:
    """``fields`` under our names, for ``task.columns``. None hides a column."""
    # A column that is taken is gone, or draft=answer would grade each answer against itself.
    taken = {*names, *(theirs for ours, theirs in names.items() if ours != "id")}
    kept = {name: x for name, x in fields.items() if name not in taken}
    return kept | {ours: fields[theirs] for ours, theirs in names.items() if theirs in fields}


def unpacked(value: Any) -> Any:
    """A list that pandas printed into a cell is a list, and a whole float a whole number."""
    if isinstance(value, str) and _PRINTED_LIST.fullmatch(value):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(value)
    return int(value) if isinstance(value, float) and value.is_integer() and value < 1e15 else value


def with_required(
    fields: Fields, required: Mapping[str, tuple[str, ...]], gold: Collection[str]
) -> Fields:
    """``fields`` with each required column under its own name. Raises ValueError with the cause."""
    found = dict(fields)
    for name, aliases in required.items():
        values = [fields[n] for n in (name, *aliases) if str(fields.get(n, "")).strip()]
        value = unpacked(values[0]) if values else None
        if name in gold and isinstance(value, list) and len(value) == 1:
            value = unpacked(value[0])
        if value is None or (name in gold and str(value).lower() == "nan"):
            raise ValueError(
                f"the column '{name}' is missing or empty (found: {', '.join(fields)}). If it has "
                f"another name, give task.columns.{name}=NAME"
            )
        if name in gold and isinstance(value, list | dict | bytes):
            raise ValueError(f"'{name}' should be one value, not {value!r:.40}")
        if _SPREADSHEET_ERROR.fullmatch(str(value)):
            raise ValueError(f"'{name}' holds the spreadsheet error {value}")
        found[name] = value.strip() if isinstance(value, str) else value
    return found


def split_chat(fields: Fields, slots: Collection[str]) -> tuple[Fields, Chat]:
    """``fields`` with a chat's last turn in its slot, and the turns that come before that one."""
    earlier: Chat = []
    for name in (name for name in slots if name in fields):
        value = unpacked(fields[name])
        if is_chat(value):
            *earlier, last = checked_chat(value)
            fields = fields | {name: last["content"]}
        elif isinstance(value, dict) or (
            name in ("prompt", "question", "problem") and isinstance(value, list)
        ):
            raise ValueError(
                f"'{name}' should be text, or turns with a role and content, not {value!r:.40}"
            )
    return fields, earlier


def references(cell: Any) -> list[str] | None:
    """The versions of a right text in a ``reference`` cell. Anything else in it is no reference."""
    value = unpacked(cell)
    texts = value if isinstance(value, list) else [value]
    return [str(text) for text in texts if isinstance(text, str) and text.strip()] or None


def likely_draft(names: Collection[str]) -> str | None:
    """The column that looks as if it held the answers to grade."""
    misspelt = difflib.get_close_matches("draft", names, n=1, cutoff=0.8)
    return next(filter(_REPLY.fullmatch, names), None) or next(iter(misspelt), None)
