"""Prompt templates, with a ``{column}`` slot for each field of a row."""

import re
from collections.abc import Mapping
from typing import Any

_SLOT = re.compile(r"(?P<before>[\w^]?)\{(?P<name>[^\W\d]\w*)\}")


def slots(template: str) -> set[str]:
    return {match["name"].lower() for match in _SLOT.finditer(template)}


def fill(template: str, fields: Mapping[str, Any]) -> str:
    """Put a row into a template. The braces of LaTeX, as in ``\\boxed{x}``, stay as they are."""

    def value(slot: re.Match[str]) -> str:
        if (name := slot["name"].lower()) in fields:
            return f"{slot['before']}{fields[name]}"
        if slot["before"] or template[: slot.start()].endswith("}"):
            return slot[0]
        raise ValueError(
            f"the prompt template needs the column '{name}' (found: {', '.join(fields)})"
        )

    if not slots(template):
        raise ValueError("the prompt template has no {column} slot")
    return _SLOT.sub(value, template)
