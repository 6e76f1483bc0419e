"""Tables as rows of cells, and the same formatting for the terminal, the page and CSV."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

from redraft.metrics.intervals import Estimate

Table = Sequence[Mapping[str, Any]]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def plain(value: Any) -> Any:
    """``value`` as JSON data: an estimate becomes its three numbers, and NaN becomes null."""
    if isinstance(value, Estimate):
        return value.to_json()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def columns(table: Table) -> list[str]:
    """The names of a table's columns, in the order in which they appear."""
    return list(dict.fromkeys(name for row in table for name in row))


def cell(value: Any) -> tuple[str, str]:
    """A ``plain`` value as text, and its interval if it has one."""
    if not isinstance(value, Mapping):
        shown = round(value, 4) if isinstance(value, float) else value
        return "" if shown is None else str(shown), ""
    parts = [value[name] for name in ("value", "low", "high")]
    size = max((abs(part) for part in parts if part is not None), default=0)
    style = ".3g" if size >= 1e6 else ".1f" if size >= 10 else ".2f" if size > 1 else ".3f"
    if parts[0] is None:
        return "n/a", ""
    middle, low, high = ("n/a" if part is None else format(part, style) for part in parts)
    return middle, "" if parts[1] is None else f"[{low}, {high}]"


def metric_table(
    metrics: Mapping[str, Any], corrected: bool, approximate: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """``metrics.json`` with one row a metric: before and after, if the run ``corrected``."""
    rows: dict[str, dict[str, Any]] = {}
    stages = {"": "after", "draft": "before", "final": "after"}
    if not corrected:
        stages = {"": "value", "draft": "", "final": "value", "change": ""}
    for key, value in metrics.items():
        stage, _, name = key.rpartition("/")
        label = f"{name} (approximate)" if name in approximate else name
        if column := stages.get(stage, stage):
            rows.setdefault(name, {"metric": label})[column] = value
    return list(rows.values())


def flattened(table: Table) -> list[dict[str, Any]]:
    """With three columns for each estimate."""
    rows = []
    for row in table:
        flat: dict[str, Any] = {}
        for name, value in row.items():
            if isinstance(value, Mapping):
                flat |= {
                    name: value["value"],
                    f"{name}_low": value["low"],
                    f"{name}_high": value["high"],
                }
            else:
                flat[name] = value
        rows.append(flat)
    return rows


def to_csv(table: Table) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    rows = flattened(table)

    def inert(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
        return f"'{value}" if is_formula else value

    names, text = columns(rows), io.StringIO()
    lines: list[Sequence[Any]] = [names, *([row.get(name) for name in names] for row in rows)]
    csv.writer(text).writerows(map(inert, line) for line in lines)
    return text.getvalue()
