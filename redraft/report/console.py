"""Print a job's results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from redraft.errors import printable
from redraft.report.tables import cell, columns


def show(findings: Mapping[str, Any], *files: Path) -> None:
    """The tables and notes of ``findings``, then where the files are."""
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = 240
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
