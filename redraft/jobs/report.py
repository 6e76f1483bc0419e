"""``redraft report``: rebuild a run's page, or compare runs."""

from collections.abc import Sequence
from pathlib import Path

from redraft.errors import RedraftError
from redraft.jobs.console import show
from redraft.report.compare import compare
from redraft.report.page import findings_of, render, write_report
from redraft.runs import RunFolder
from redraft.storage import write_text


def publish(folder: RunFolder, *files: Path, output: Path | None = None) -> None:
    """Write a finished run's page, and print its results."""
    page = write_report(folder, output)
    show(findings_of(folder), folder.path, page, *files)


def run(paths: Sequence[Path], output: Path | None) -> None:
    for path in paths:
        if not (path / "manifest.json").is_file():
            raise RedraftError(f"{path} is not a run folder: it has no manifest.json.")
    if output and output.exists() and output.suffix != ".html":
        raise RedraftError(f"{output} exists, and is not a page. Choose another --output.")
    folders = [RunFolder(path) for path in paths]
    if len(folders) == 1:
        publish(folders[0], output=output)
        return
    findings, page = compare(folders), output or paths[0] / "comparison.html"
    write_text(page, render("comparison", findings, {}))
    show(findings, page)
