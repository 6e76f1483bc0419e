"""``redraft report``: rebuild a run's page, or compare runs."""

from collections.abc import Sequence
from pathlib import Path

from redraft.errors import RedraftError
from redraft.report.compare import compare
from redraft.report.console import show
from redraft.report.page import findings_of, render, write_page, write_report
from redraft.runs.folder import RunFolder


def publish(folder: RunFolder, *files: Path, output: Path | None = None) -> None:
    """Write a finished run's page, and print its results."""
    show(findings_of(folder), folder.path, *write_report(folder, output), *files)


def run(paths: Sequence[Path], output: Path | None) -> None:
    """Run the command."""
    for path in paths:
        if not (path / "manifest.json").is_file():
            raise RedraftError(f"{path} is not a run folder: it has no manifest.json.")
    folders = [RunFolder(path) for path in paths]
    if len(folders) == 1:
        publish(folders[0], output=output)
        return
    findings, page = compare(folders), output or paths[0] / "comparison.html"
    show(findings, *write_page(page, render("comparison", findings, {})))
