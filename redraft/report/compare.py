"""Compare runs on the examples that they share, with paired intervals."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

from redraft.errors import RedraftError
from redraft.hashing import digest
from redraft.report.tables import plain
from redraft.runs.folder import RunFolder
from redraft.storage import differences

_OF_NO_INTEREST = (
    "examples",
    "problems",
    "approximate",
    "partial_credit",
    "format_version",
    "migrated",
)


def _rows(folder: RunFolder, by_id: bool) -> dict[Hashable, int]:
    """Each record's number, under what makes it the same example in another run.

    An id alone is enough only for runs on the same problems: any file may number its rows from one.
    """
    numbers: dict[Hashable, int] = {}
    repeats: Counter[str] = Counter()
    for number, row in enumerate(folder.samples):
        given = row["prompt"] or (row["id"] if "revealed_at" in row else row["draft"])
        repeats[key := row["id"] if by_id else digest(given)] += 1
        numbers[key, repeats[key]] = number
    return numbers


def _names(folders: Sequence[RunFolder]) -> list[str]:
    names = [folder.path.resolve().name for folder in folders]
    if len(set(names)) < len(names):
        names = [str(folder.path) for folder in folders]
    if len({*names, "metric"}) <= len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return names


def compare(folders: Sequence[RunFolder]) -> dict[str, Any]:
    """Findings that set every later run against the first."""
    for folder in folders:
        is_study = folder.manifest["settings"]["job"] == "study"
        if is_study or not (folder.samples.path.exists() and folder.metrics):
            raise RedraftError(
                f"{folder.path} is not a finished evaluation, and only those can be compared."
            )
    problems = {folder.manifest.get("problems") for folder in folders}
    keys = [_rows(folder, by_id=len(problems) == 1 and None not in problems) for folder in folders]
    for folder, rows in zip(folders, keys, strict=True):
        if len(rows) < folder.manifest["examples"]:
            raise RedraftError(f"{folder.samples.path} has lost records. Run its command again.")
    shared = [key for key in keys[0] if all(key in other for other in keys)]
    if not shared:
        raise RedraftError("These runs have no example in common, so there is nothing to pair.")
    first, *others = (
        folder.results().estimates(rows=[rows[key] for key in shared])
        for folder, rows in zip(folders, keys, strict=True)
    )
    (baseline, *names), table = _names(folders), []
    for metric in first:
        if not metric.startswith(("draft/", "change/")) and all(metric in o for o in others):
            row = {"metric": metric.removeprefix("final/"), baseline: first[metric]}
            for name, other in zip(names, others, strict=True):
                row |= {name: other[metric], f"{name} - {baseline}": other[metric] - first[metric]}
            table.append(row)
    notes = [f"Paired over {len(shared):,} shared examples."]
    manifests = [{k: v for k, v in f.manifest.items() if k not in _OF_NO_INTEREST} for f in folders]
    for name, manifest in zip(names, manifests[1:], strict=True):
        notes += [f"{name} differs in {line}" for line in differences(manifests[0], manifest)]
    return plain({"notes": notes, "tables": {"Comparison": table}, "charts": {}})
