"""A study's tables for a paper. They need the package booktabs alone."""

import re
from collections.abc import Mapping
from typing import Any

from redraft.report.tables import Table, cell, columns

_SPECIAL = {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "τ": r"$\tau$",
    "²": r"$^2$",
    # After the end of a row, either would be read as an argument of it.
    "[": "{[}",
    "*": "{*}",
    **{character: f"\\{character}" for character in "&%$#_{}"},
}


def _text(value: str) -> str:
    return " ".join(value.translate(str.maketrans(_SPECIAL)).split())


def _cell(value: Any, is_best: bool) -> str:
    if not isinstance(value, Mapping):
        return _text(cell(value)[0]) if value is not None else "--"
    middle, low, high = (value[part] for part in ("value", "low", "high"))
    if middle is None:
        return "--"
    shown = cell(value)[0]
    number = rf"\mathbf{{{shown}}}" if is_best else shown
    if low is None:
        return f"${number}$"
    places = len(shown.partition(".")[2])
    above, below = (
        r"\infty" if x is None else re.sub(r"^0\.", ".", f"{abs(x - middle):.{places}f}")
        for x in (high, low)
    )
    return f"${number}^{{+{above}}}_{{-{below}}}$"


def _table(title: str, rows: Table, higher_is_better: bool | None) -> str:
    names, best = columns(rows), {}
    for name in names if higher_is_better is not None else ():
        cells = (row[name]["value"] for row in rows if isinstance(row.get(name), Mapping))
        best[name] = (max if higher_is_better else min)(
            (x for x in cells if x is not None), default=None
        )

    def line(row: Mapping[str, Any]) -> str:
        values = ((row.get(name), best.get(name)) for name in names)
        cells = (_cell(x, isinstance(x, Mapping) and x["value"] == top) for x, top in values)
        return " & ".join(cells) + r" \\"

    lines = [
        r"\begin{table}\centering\scriptsize",
        r"\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.4}",
        rf"\caption{{{_text(title[0].upper() + title[1:])}, with 95\% intervals.}}",
        rf"\begin{{tabular}}{{l{'r' * (len(names) - 1)}}}",
        r"\toprule",
        " & ".join(map(_text, names)) + r" \\",
        r"\midrule",
        *map(line, rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def to_latex(findings: Mapping[str, Any]) -> str:
    """Every table of ``plain`` findings."""
    directions = findings["higher_is_better"]
    tables = (_table(t, rows, directions.get(t)) for t, rows in findings["tables"].items() if rows)
    return "\n".join(["% Needs \\usepackage{booktabs}.", *tables])
