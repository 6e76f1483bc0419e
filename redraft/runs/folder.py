"""A run folder: which settings it belongs to, and which of its files Redraft wrote."""

import platform
import shutil
import warnings
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from redraft import __version__, metrics
from redraft.errors import RedraftError
from redraft.metrics import Summed
from redraft.runs import migration
from redraft.runs.code import code_of
from redraft.runs.identity import file_digest
from redraft.runs.journal import Journal
from redraft.storage import (
    atomically,
    read_json,
    read_versioned,
    to_json,
    write_bytes,
    write_versioned,
)
from redraft.studies.results import Results

FORMAT_VERSION = 2
_PACKAGES = (
    "torch",
    "lightning",
    "transformers",
    "torchmetrics",
    "sacrebleu",
    "sentence-transformers",
)
# Read back for the table and the page, so that an edit to one would pass for a result.
_READ_BACK = ("config.yaml", "metrics.json", "findings.json")
_OUTPUTS = (
    *_READ_BACK,
    "samples.jsonl",
    "report.html",
    "results.csv",
    "table.tex",
    "corrected.txt",
    "figures",
)
_WORK = ("scores", "planner", "planners", "rounds", "backbone", "checkpoint.safetensors")
_BUILT_IN_SCORERS = {f"redraft.metrics.{name}": getattr(metrics, name) for name in metrics.__all__}


class RunFolder:
    """The files of one run."""

    def __init__(self, path: Path) -> None:
        self.path, self._ledger_path = path, path / ".written.json"
        self.samples = Journal(path / "samples.jsonl")

    def scores(self, name: str) -> Journal:
        """A journal under ``scores/``. Its name holds a hash of what decides its rows."""
        return Journal(self.path / "scores" / f"{name}.jsonl")

    @property
    def manifest(self) -> dict[str, Any]:
        """``manifest.json``, in the present format."""
        manifest = read_versioned(self.path / "manifest.json", FORMAT_VERSION)
        if not all(isinstance(manifest.get(part), dict) for part in ("settings", "scorers")):
            raise RedraftError(f"{self.path / 'manifest.json'} is damaged: it lacks a part.")
        if manifest["format_version"] > 1:
            return manifest
        config = self.path / "config.yaml"
        return migration.migrate_run(
            manifest, yaml.safe_load(config.read_bytes()) if config.exists() else {}
        )

    @property
    def corrects(self) -> bool:
        """Whether its run has a correction."""
        return bool(self.manifest["settings"].get("correction"))

    @property
    def metrics(self) -> dict[str, Any]:
        """``metrics.json``."""
        if not (self.path / "metrics.json").exists():
            raise RedraftError(f"{self.path} has no metrics.json yet. Run its command again.")
        return read_json(self.path / "metrics.json")

    def results(self, own: Mapping[str, type[Summed]] | None = None) -> Results:
        """Its numbers. A folder never names code to import, so a user's scorers come as ``own``."""
        manifest, scores = self.manifest, {}
        for name, scorer in manifest["scorers"].items():
            cls = (own or {}).get(name) or _BUILT_IN_SCORERS.get(scorer["_target_"])
            if cls and self.scores(scorer["file"]).path.exists():
                scores[name] = cls, self.scores(scorer["file"])
        return Results(self.samples, scores, manifest.get("partial_credit", False), self.corrects)

    def claim(self, manifest: Mapping[str, Any], config: str) -> None:
        """Start a run here, or go on with one whose ``settings`` are the same.

        Its ``grader`` and ``scorers`` may differ from one start to the next.
        """
        new = {"scorers": {}, "grader": None, **manifest}
        if not (self.path / "manifest.json").exists():
            if taken := [name for name in _OUTPUTS + _WORK if (self.path / name).exists()]:
                raise RedraftError(
                    f"{self.path} is not a run folder, and has a {taken[0]} of its own. Choose "
                    "another run_dir."
                )
            self.samples.clear()  # The hidden part of a deleted run, for which nothing vouches.
        elif self._has_results():
            new = self._continued(self.manifest, new)
        elif self.manifest.get("migrated"):
            new["migrated"] = True
        for name in _READ_BACK:
            self.refuse_if_edited(name)
        packages = {"redraft": __version__, "python": platform.python_version()}
        self.write_manifest({"packages": packages | {n: version(n) for n in _PACKAGES}, **new})
        self.write("config.yaml", config)

    def _continued(self, old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
        task, rows = old["settings"].get("task", {}), (new["grader"] or {}).get("rows")
        if "code" not in old["settings"] and rows and task.get(migration.EXAMPLES) == rows:
            del task[migration.EXAMPLES]  # Version 1 hashed the columns of a user's reward too.
        if changes := migration.changes(old["settings"], new["settings"]):
            listed = "".join(f"\n  {change}" for change in changes)
            raise RedraftError(
                f"{self.path} holds a run with other settings or code. Choose another run_dir."
                + listed
            )
        # The scores of an earlier start stay in, unless their code has changed since.
        code = {name: scorer.get("code", {}) for name, scorer in old["scorers"].items()}
        current = {n: s for n, s in old["scorers"].items() if code_of(code[n]) == code[n]}
        grader = new["grader"] if old["grader"] == new["grader"] else None
        return old | new | {"scorers": current | new["scorers"], "grader": grader}

    def _has_results(self) -> bool:
        """A run that stopped before its first result, say on a wrong option, binds nobody."""
        bookkeeping = ("manifest.json", "config.yaml", ".written.json", ".ranks", "wandb", "logs")
        return any(entry.name not in bookkeeping for entry in self.path.iterdir())

    def write_manifest(self, manifest: Mapping[str, Any]) -> None:
        """Replace ``manifest.json``."""
        write_versioned(self.path / "manifest.json", FORMAT_VERSION, manifest)

    @property
    def _ledger(self) -> dict[str, list[str]]:
        return read_json(self._ledger_path) if self._ledger_path.exists() else {}

    def vouch(self, name: str, source: Path | None = None) -> None:
        """Note that Redraft wrote ``name``, whose content is, or is about to be, ``source``'s."""
        ledger, content = self._ledger, file_digest(source or self.path / name)
        if content not in (known := ledger.get(name, [])):
            write_bytes(self._ledger_path, to_json(ledger | {name: [*known, content]}).encode())

    def refuse_if_edited(self, name: str) -> None:
        """Raise if a file that Redraft wrote has been changed since."""
        path, known = self.path / name, self._ledger.get(name)
        if known and path.exists() and file_digest(path) not in known:
            raise RedraftError(
                f"{path} was edited after Redraft wrote it, and is never overwritten. Move it "
                "away, and run the command again."
            )

    def write(self, name: str, text: str | bytes) -> list[Path]:
        """Write a file, unless it holds someone else's work. Returns its path, or nothing."""
        path, known = self.path / name, self._ledger.get(name, [])
        content = text.encode() if isinstance(text, str) else text
        if path.exists() and file_digest(path) not in known and path.read_bytes() != content:
            if known or name == "corrected.txt" or not self.manifest.get("migrated"):
                warnings.warn(
                    f"{path} is not as Redraft wrote it, and stays. Move it to get a new one.",
                    stacklevel=1,
                )
                return []
            # Version 1 kept no ledger, so this may hold an edit.
            with atomically(self.path / "format-1" / name) as backup:
                shutil.copyfile(path, backup)
        with atomically(path) as temporary:
            temporary.write_bytes(content)
            self.vouch(name, temporary)
        return [path]
