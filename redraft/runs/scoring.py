"""The scoring stage: a second pass over the stored records, one model at a time."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from redraft.backbones import Backbone, Checkpoint, hub
from redraft.errors import RedraftError
from redraft.hashing import digest
from redraft.lightning_modules.scoring import ScoringModule
from redraft.metrics import GenerativePerplexity, Judge, Similarity, Summed
from redraft.plugins import Plugin, instantiate, locate
from redraft.records import Record
from redraft.runs.identity import identify
from redraft.runs.journal import Journal, StoredRecords
from redraft.runs.run import Run
from redraft.runs.stage import Stage

_ALWAYS_MEASURED = ("accuracy", "solved", "forwards")


class Scorer:
    """One metric, under the name that the user gave it.

    Making it checks its options, and finds its model or its server, before any decoding.
    ``references`` is a hash of the examples', which are part of what it scores.
    """

    def __init__(
        self,
        name: str,
        node: Any,
        checkpoint: Checkpoint,
        device_type: str,
        cache_dir: Path,
        references: str = "",
    ) -> None:
        self.name, self.option, self.node = name, f"metrics.{name}", node
        path = node.get("_target_") if isinstance(node, Mapping) else None
        cls = path and locate(self.option, path)
        if not (name.isidentifier() and inspect.isclass(cls) and issubclass(cls, Summed)):
            raise RedraftError(
                f"{self.option} needs a plain name, and a _target_ that names a subclass of "
                "redraft.metrics.Summed. null drops a metric."
            )
        self.cls: type[Summed] = cls
        self.given: dict[str, Any] = (
            {"cache_dir": cache_dir / "judge"} if issubclass(cls, Judge) else {}
        )
        metric = self.build(None)  # No metric loads anything until its first text.
        identity = identify(
            metric=Plugin(metric.prepare(node) | {"_target_": path}, None),
            backbone=checkpoint.on(device_type) if cls.needs_backbone else None,
        )
        self.file = f"{name}-{digest(identity, *filter(None, [references]))[:8]}"
        self.manifest = {**node, **identity, "file": self.file}
        if isinstance(metric, GenerativePerplexity | Similarity):
            self.manifest["revision"] = hub.revision(hub.locate(metric.model))

    def build(self, backbone: Backbone | None) -> Summed:
        """The metric."""
        given = self.given | ({"backbone": backbone} if self.cls.needs_backbone else {})
        return instantiate(self.option, self.node, True, **given)

    def module(self, backbone: Callable[[], Backbone]) -> ScoringModule:
        """The metric's Lightning module. The backbone is loaded only if it is needed."""
        loaded = backbone() if self.cls.needs_backbone else None
        return ScoringModule(self.build(loaded), loaded.codec if loaded else None)


def refuse_clashes(scorers: Sequence[Scorer]) -> None:
    """Raise if two results would go under one name."""
    owners = dict.fromkeys(_ALWAYS_MEASURED, "every run")
    for scorer in scorers:
        for name in scorer.cls.named_values(scorer.name, np.ones(scorer.cls.columns)):
            if owners.setdefault(name, scorer.option) != scorer.option:
                raise RedraftError(
                    f"{scorer.option} would report '{name}', which {owners[name]} reports. Give "
                    "it another name."
                )


def _versions(samples: Journal) -> dict[str, tuple[tuple[int, bool], int]]:
    """The place and the size of every distinct draft and final text."""
    found: dict[str, tuple[tuple[int, bool], int]] = {}
    for offset, row in samples.located():
        record = Record.from_row(row)
        size = len(record.prompt) + len(record.draft)
        found.setdefault(record.as_draft().content_key, ((offset, True), size))
        found.setdefault(record.content_key, ((offset, False), size))
    return found


def _refuse_if_none_graded(scorer: Scorer, journal: Journal) -> None:
    totals = Judge.values(np.sum([row["statistics"] for row in journal], 0))
    failed, too_long = int(totals["judge_failed"]), int(totals["judge_too_long"])
    if np.isnan(totals["judge"]) and failed + too_long:
        raise RedraftError(
            f"{scorer.option} graded no text: {failed:,} requests failed, and {too_long:,} texts "
            "were too long for it. The texts are stored, so the same command only judges again."
        )


def score(
    run: Run, scorers: Sequence[Scorer], backbone: Callable[[], Backbone], batch_size: int
) -> None:
    """Score each distinct text once with each scorer."""
    if not scorers:
        return
    versions = run.ranks.on_first(partial(_versions, run.folder.samples))
    places, sizes = zip(*versions.values(), strict=True)
    records = StoredRecords(run.folder.samples, places)
    for scorer in scorers:
        journal = run.folder.scores(scorer.file)
        if scorer.cls.retries:
            run.ranks.on_first(journal.clear)
        stage = Stage(scorer.name, journal, list(versions), records, sizes, batch_size)
        stage.run(run.ranks, partial(scorer.module, backbone))
        if issubclass(scorer.cls, Judge):
            run.ranks.on_first(partial(_refuse_if_none_graded, scorer, journal))
