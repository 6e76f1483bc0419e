"""A run folder: which settings it belongs to, and where its files are."""

import json
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from redraft import __version__
from redraft.errors import RedraftError
from redraft.journal import Journal
from redraft.storage import differences, read_versioned, write_json, write_text, write_versioned

_PACKAGES = (
    "torch",
    "lightning",
    "transformers",
    "torchmetrics",
    "sacrebleu",
    "sentence-transformers",
)
_OUTPUTS = (
    "config.yaml",
    "samples.jsonl",
    "metrics.json",
    "report.html",
    "results.csv",
    "findings.json",
    "corrected.txt",
)
_OUTPUT_FOLDERS = ("planner", "planners", "backbone", "scores", "figures")


class RunFolder:
    """The files of one run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.samples = Journal(path / "samples.jsonl")

    def scores(self, scorer: str) -> Journal:
        """Each distinct text's statistics under one scorer."""
        return Journal(self.path / "scores" / f"{scorer}.jsonl")

    @property
    def manifest(self) -> dict[str, Any]:
        return read_versioned(self.path / "manifest.json")

    @property
    def metrics(self) -> dict[str, Any]:
        path = self.path / "metrics.json"
        if not path.exists():
            raise RedraftError(
                f"{self.path} has no metrics.json yet. Run its command again to finish it."
            )
        return json.loads(path.read_bytes())

    def write_metrics(self, metrics: Mapping[str, Any]) -> None:
        write_json(self.path / "metrics.json", metrics)

    def claim(self, manifest: Mapping[str, Any], config: str) -> None:
        """Start a run here, or go on with one whose ``settings`` are the same.

        ``scorers`` may grow from one start to the next, but none that has scored may change.
        """
        new = json.loads(json.dumps({"scorers": {}, **manifest}, default=str))
        if (self.path / "manifest.json").exists():
            old = self.manifest
            scored = {k: v for k, v in old["scorers"].items() if self.scores(k).keys()}
            shared = {name: s for name, s in scored.items() if name in new["scorers"]}
            changes = differences(old["settings"], new["settings"])
            changes += differences(
                shared, {name: new["scorers"][name] for name in shared}, "metrics"
            )
            if changes and self._has_results():
                listed = "".join(f"\n  {change}" for change in changes)
                raise RedraftError(
                    f"{self.path} holds a run with other settings. Choose another run_dir.{listed}"
                )
            if not changes:
                new = {**old, "scorers": scored | new["scorers"]}
        elif taken := [name for name in _OUTPUTS + _OUTPUT_FOLDERS if (self.path / name).exists()]:
            raise RedraftError(
                f"{self.path} is not a run folder, and has a {taken[0]} of its own. Choose "
                "another run_dir."
            )
        packages = {"redraft": __version__, "python": platform.python_version()}
        packages |= {name: version(name) for name in _PACKAGES}
        write_versioned(self.path / "manifest.json", {"packages": packages, **new})
        write_text(self.path / "config.yaml", config)

    def _has_results(self) -> bool:
        """A run that stopped before its first result, say on a wrong option, binds nobody."""
        bookkeeping = ("manifest.json", "config.yaml", ".ranks", "wandb", "logs")
        return any(entry.name not in bookkeeping for entry in self.path.iterdir())
