"""Compare runs on the examples that they share, with paired intervals."""

from collections.abc import Sequence
from typing import Any

from redraft.errors import RedraftError
from redraft.report.tables import plain
from redraft.runs.folder import RunFolder
from redraft.storage import differences

_OF_NO_INTEREST = ("examples", "approximate", "partial_credit", "format_version", "migrated")


def compare(folders: Sequence[RunFolder]) -> dict[str, Any]:
    """Findings that set every later run against the first."""
    for folder in folders:
        if folder.manifest["settings"]["job"] == "study" or not folder.samples.path.exists():
            raise RedraftError(
                f"{folder.path} is not a finished evaluation, and only those can be compared."
            )
    # An id alone is not enough: two files can both number their rows from one.
    keys = [
        {(row["id"], _input(row)): i for i, row in enumerate(folder.samples)} for folder in folders
    ]
    shared = [key for key in keys[0] if all(key in other for other in keys)]
    if not shared:
        raise RedraftError("These runs have no example in common, so there is nothing to pair.")
    estimates = [
        folder.results().estimates(rows=[rows[key] for key in shared])
        for folder, rows in zip(folders, keys, strict=True)
    ]
    first, table = estimates[0], []
    for metric in first:
        if not metric.startswith(("draft/", "change/")) and all(
            metric in other for other in estimates
        ):
            row: dict[str, Any] = {"metric": metric.removeprefix("final/"), "run 1": first[metric]}
            for number, other in enumerate(estimates[1:], 2):
                row |= {
                    f"run {number}": other[metric],
                    f"run {number} - run 1": other[metric] - first[metric],
                }
            table.append(row)
    notes = [f"Run {number}: {folder.path}" for number, folder in enumerate(folders, 1)]
    notes.append(f"Paired over {len(shared):,} shared examples.")
    manifests = [{k: v for k, v in f.manifest.items() if k not in _OF_NO_INTEREST} for f in folders]
    for number, manifest in enumerate(manifests[1:], 2):
        notes += [f"Run {number} differs in {line}" for line in differences(manifests[0], manifest)]
    return plain({"notes": notes, "tables": {"Comparison": table}, "charts": {}})


def _input(row: dict[str, Any]) -> int:
    """A hash of what the run was given: the prompt, and the draft unless the run wrote that."""
    return hash((row["prompt"], None if "revealed_at" in row else row["draft"]))
