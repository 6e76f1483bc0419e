"""Print a job's results."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from redraft.diff import diff_of
from redraft.errors import printable
from redraft.records import Record
from redraft.report.tables import cell, columns

MOST_EDITS = 50
_CONTEXT = 40


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 240
    return console


def _edit_lines(record: Record, is_coloured: bool) -> Iterator[Text]:
    """One line for each change, with some of the mended text around it."""
    runs, end = diff_of(record), 0
    mended = "".join(run[-1] for run in runs)
    for run in runs:
        start, end = end, end + len(run[-1])
        if len(run) == 2:
            left = mended[max(0, start - _CONTEXT - 1) : start].rpartition("\n")[2]
            right = mended[end : end + _CONTEXT + 1].partition("\n")[0]
            left = left if len(left) <= _CONTEXT else left[-_CONTEXT:].partition(" ")[2]
            right = right if len(right) <= _CONTEXT else right[:_CONTEXT].rpartition(" ")[0]
            old, new = (
                run if is_coloured else (run[0] and f"[-{run[0]}-]", run[1] and f"{{+{run[1]}+}}")
            )
            parts = (
                (f"{record.id}: ", "dim"),
                (left, ""),
                (old, "red strike"),
                (new, "green underline"),
                (right, ""),
            )
            yield Text.assemble(*((printable(text), style) for text, style in parts))


def show_edits(records: Iterable[Record]) -> None:
    """The first changes as a word diff. With no colours, they are marked as git marks them."""
    console = _console()
    is_coloured = console.color_system is not None and not console.no_color
    lines = (line for record in records for line in _edit_lines(record, is_coloured))
    for number, line in enumerate(islice(lines, MOST_EDITS)):
        console.print(Text("\nEdits\n" * (number == 0), "bold"), line, sep="")
    if more := sum(1 for _ in lines):
        console.print(f"... and {more:,} more, in samples.jsonl and the report.", style="dim")


def show(findings: Mapping[str, Any], *files: Path) -> None:
    """The tables and notes of ``findings``, then where the files are."""
    console = _console()
    for title, rows in findings["tables"].items():
        names = columns(rows)
        table = Table(*map(printable, names), box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in rows:
            cells = (cell(row.get(name)) for name in names)
            texts = (
                Text.assemble(printable(x), (f" {interval}".rstrip(), "dim"))
                for x, interval in cells
            )
            table.add_row(*texts)
        console.print(f"\n{title}", style="bold")
        console.print(table, soft_wrap=False)
    values = (x for rows in findings["tables"].values() for row in rows for x in row.values())
    has_intervals = any(isinstance(value, Mapping) for value in values)
    console.print("\nBrackets hold 95% intervals." * has_intervals, style="dim")
    for line in [*findings["notes"], *(f"Written: {file}" for file in files)]:
        console.print(printable(line))
