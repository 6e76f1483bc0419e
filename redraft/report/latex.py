"""A study's tables for a paper. They need the package booktabs alone."""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile
from typing import Any

from redraft.report.tables import Table, cell, columns

# The characters of \scriptsize in a line of the class article.
_LINE = 88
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


def _characters(value: Any) -> int:
    """About how wide a cell is. An interval's two ends stand one above the other."""
    shown, interval = cell(value)
    return len(shown) + (len(shown) if interval else 0)


def _parts(rows: Table) -> Iterator[list[str]]:
    """Sets of columns that fit a page. Those before the first estimate are in each."""
    names = columns(rows)
    widths = {n: 2 + max(len(n), *(_characters(row.get(n)) for row in rows)) for n in names}
    labels = list(takewhile(lambda n: not any(isinstance(r.get(n), Mapping) for r in rows), names))
    part: list[str] = []
    for name in names[len(labels) :]:
        if part and sum(widths[n] for n in [*labels, *part, name]) > _LINE:
            yield labels + part
            part = []
        part.append(name)
    yield labels + part


def _table(title: str, rows: Table, names: list[str], higher_is_better: bool | None) -> str:
    best = {}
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
    tables = (
        _table(title + " (continued)" * (number > 0), rows, names, directions.get(title))
        for title, rows in findings["tables"].items()
        if rows
        for number, names in enumerate(_parts(rows))
    )
    return "\n".join(["% Needs \\usepackage{booktabs}.", *tables])
