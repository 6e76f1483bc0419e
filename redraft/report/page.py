"""Fill the page. Users' text reaches it as escaped HTML or as JSON data, and never as markup."""

import base64
from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader
from jinja2.utils import htmlsafe_json_dumps

from redraft.diff import diff_of
from redraft.errors import RedraftError
from redraft.hashing import digest
from redraft.records import Record
from redraft.report import tables
from redraft.runs.folder import RunFolder
from redraft.storage import read_json, write_bytes

MAX_SAMPLES, MAX_SAMPLE_BYTES = 10_000, 16 << 20
_COMPACT: dict[str, Any] = {"separators": (",", ":"), "ensure_ascii": False}
# Ends every page, with a hash of what comes before it.
_SEAL = "\n<meta name=redraft content="


def render(
    title: str,
    findings: Mapping[str, Any],
    figures: Mapping[str, str],
    samples: Sequence[Mapping[str, Any]] = (),
    details: Mapping[str, str] | None = None,
) -> str:
    """A page with ``findings``' notes and tables, SVG ``figures``, and ``samples`` to browse."""
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    templates.globals.update(cell=tables.cell, columns=tables.columns)
    templates.policies["json.dumps_kwargs"] = _COMPACT
    images = {name: base64.b64encode(svg.encode()).decode() for name, svg in figures.items()}
    page = templates.get_template("page.html")
    parts = {"findings": findings, "images": images, "samples": samples, "details": details or {}}
    text = page.render(title=title, **parts)
    return f"{text}{_SEAL}{digest(text)}>"


def write_page(path: Path, page: str) -> list[Path]:
    """Write a page anywhere, but over nothing except a page of ours that nobody has edited."""
    if path.exists():
        text, _, seal = path.read_bytes().decode(errors="replace").rpartition(_SEAL)
        if seal != f"{digest(text)}>":
            raise RedraftError(
                f"{path} exists, and is not a page as Redraft wrote it. Choose another --output."
            )
    write_bytes(path, page.encode())
    return [path]


def _samples(folder: RunFolder, settings: int) -> list[dict[str, Any]]:
    """The first samples of each setting, within its share of both limits."""
    names = ("id", "setting", "prompt", "draft_reward", "reward", "revealed_at")
    samples: list[dict[str, Any]] = []
    for _, rows in groupby(folder.samples, lambda row: row.get("setting")):
        room = MAX_SAMPLE_BYTES // settings
        for row in islice(rows, max(1, MAX_SAMPLES // settings)):
            sample = {name: row[name] for name in names if row.get(name) is not None}
            sample["diff"] = diff_of(Record.from_row(row))
            if (room := room - len(htmlsafe_json_dumps(sample, **_COMPACT).encode())) < 0:
                break
            samples.append(sample)
        if settings == 1:
            break  # The rest of the file need not be read.
    return samples


def findings_of(folder: RunFolder) -> dict[str, Any]:
    """A study's findings, or else a run's metrics in the same form."""
    if (path := folder.path / "findings.json").exists():
        return read_json(path)
    approximate = folder.manifest.get("approximate", ())
    table = tables.metric_table(folder.metrics, folder.corrects, approximate)
    return {"notes": [], "tables": {"Metrics": table}, "charts": {}}


def write_report(folder: RunFolder, path: Path | None = None) -> list[Path]:
    """Write a finished run's page, and a study's figures, from the files in its folder alone."""
    manifest, findings, figures = folder.manifest, findings_of(folder), {}
    for number, (name, chart) in enumerate(findings["charts"].items(), 1):
        from redraft.report.charts import draw  # Matplotlib is slow to import.

        figures[name], pdf = draw(name, chart)
        slug = "".join(letter if letter.isalnum() else "_" for letter in name.lower())
        folder.write(f"figures/{number}_{slug}.svg", figures[name])
        folder.write(f"figures/{number}_{slug}.pdf", pdf)
    count, settings = manifest.get("examples", 0), findings.get("settings", 1)
    samples = _samples(folder, settings) if count else []
    if len(samples) < count * settings:
        findings["notes"].append(
            f"This page shows {len(samples):,} of {count * settings:,} samples. All are in "
            "samples.jsonl."
        )
    details = {
        name: (folder.path / name).read_text("utf-8") for name in ("config.yaml", "manifest.json")
    }
    page = render(folder.path.resolve().name, findings, figures, samples, details)
    return write_page(path, page) if path else folder.write("report.html", page)
