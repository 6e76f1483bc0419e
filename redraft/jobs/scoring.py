"""The scoring stage: a second pass over the stored records, one model at a time."""

import inspect
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from redraft import hub
from redraft.config import Config, instantiate, options, target
from redraft.errors import RedraftError
from redraft.hashing import digest
from redraft.jobs.job import Job
from redraft.jobs.parts import LazyBackbone
from redraft.journal import Row
from redraft.metrics import Judge, Summed
from redraft.records import Record
from redraft.runs import RunFolder
from redraft.studies.results import Results, built_in_scorers

# A version of a text: its key, its record's offset in samples.jsonl, and whether it is the draft.
Version = tuple[str, int, bool]
_JUDGE_PLUMBING = ("url", "concurrency", "timeout", "prompt_file")


class Scorers:
    """The metrics of a config. Making it finds their models and servers, before any decoding."""

    def __init__(self, config: Config) -> None:
        self.nodes = {name: dict(node) for name, node in (config["metrics"] or {}).items() if node}
        self.classes: dict[str, type[Summed]] = {}
        self.manifest: dict[str, Any] = {}
        for name, node in self.nodes.items():
            group = f"metrics.{name}"
            cls = self.classes[name] = target(group, node)
            if not (inspect.isclass(cls) and issubclass(cls, Summed)):
                raise RedraftError(
                    f"{group}._target_ must name a subclass of redraft.metrics.Summed."
                )
            self.manifest[name] = dict(node)
            # No metric loads anything until its first text, so this only checks the options.
            metric = instantiate(group, node, **({"backbone": None} if cls.needs_backbone else {}))
            if isinstance(metric, Judge):
                metric.client.check()
                node["cache_dir"] = f"{config['cache_dir']}/judge"
                described = {
                    k: v for k, v in self.manifest[name].items() if k not in _JUDGE_PLUMBING
                }
                self.manifest[name] = described | {"rubric": digest(metric.client.rubric)}
            elif "model" in options(node):
                self.manifest[name]["revision"] = hub.revision(node["model"])

    @property
    def need_backbone(self) -> bool:
        return any(cls.needs_backbone for cls in self.classes.values())

    def results(self, folder: RunFolder) -> Results:
        """Scores from an earlier start, which had more metrics, stay in."""
        return Results(folder, built_in_scorers(folder.manifest) | self.classes)

    def score(self, job: Job, backbone: LazyBackbone) -> None:
        """Score each distinct text once. The backbone scores first, and is then freed."""
        versions = job.ranks.on_first(partial(_versions, job)) if self.classes else []
        for name in sorted(self.classes, key=lambda name: not self.classes[name].needs_backbone):
            if not self.classes[name].needs_backbone:
                backbone.release()
            self._score(job, name, versions, backbone)

    def _score(
        self, job: Job, name: str, versions: Sequence[Version], backbone: LazyBackbone
    ) -> None:
        cls, journal = self.classes[name], job.folder.scores(name)

        def unfinished() -> list[int]:
            if issubclass(
                cls, Judge
            ):  # Its valid replies are cached, and the rest deserve a retry.
                journal.clear()
            done = journal.keys()
            return [index for index, (key, _, _) in enumerate(versions) if key not in done]

        @cache
        def metric() -> Summed:
            given = {"backbone": backbone.on(job)} if cls.needs_backbone else {}
            return instantiate(f"metrics.{name}", self.nodes[name], **given).to(job.ranks.device)

        def work(indices: Sequence[int]) -> list[Row]:
            keys, offsets, are_drafts = zip(*(versions[index] for index in indices), strict=True)
            records = map(Record.from_row, job.folder.samples.at(offsets))
            texts = [
                r.as_draft() if is_draft else r
                for r, is_draft in zip(records, are_drafts, strict=True)
            ]
            statistics = metric().of_records(texts).tolist()
            return [
                {"id": key, "statistics": row} for key, row in zip(keys, statistics, strict=True)
            ]

        batch_size = (
            backbone.batch_size(job) if cls.needs_backbone else job.options.batch_size or 64
        )
        job.ranks.predict(name, work, job.ranks.on_first(unfinished), journal.append, batch_size)
        job.ranks.on_first(lambda: journal.merge(key for key, _, _ in versions))
        metric.cache_clear()


def _versions(job: Job) -> list[Version]:
    """Every distinct draft and final text, with similar lengths next to each other."""
    found: dict[str, tuple[int, int, bool]] = {}
    for offset, row in job.folder.samples.located():
        record = Record.from_row(row)
        length = len(record.prompt) + len(record.draft)
        found.setdefault(record.as_draft().content_key, (-length, offset, True))
        found.setdefault(record.content_key, (-length, offset, False))
    return [(key, *found[key][1:]) for key in sorted(found, key=found.__getitem__)]
