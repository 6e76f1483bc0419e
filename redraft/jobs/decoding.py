"""The decoding stage: every setting on every example, into ``samples.jsonl``."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from redraft.jobs.job import Job
from redraft.jobs.parts import LazyBackbone
from redraft.journal import Row, row_key
from redraft.pipeline import Pipeline, uncorrected
from redraft.records import Record
from redraft.studies.setting import Setting, by_draft, decode
from redraft.tasks import Example, Task


def longest_first(examples: Sequence[Example], indices: Iterable[int]) -> list[int]:
    """Similar lengths share a batch, and a text that is too long fails at once."""
    return sorted(indices, key=lambda i: -len(examples[i].prompt) - len(examples[i].draft or ""))


def _graded(task: Task, examples: Sequence[Example], records: Sequence[Record]) -> Iterable[Record]:
    if not task.is_graded:
        return records
    pairs = list(zip(examples, records, strict=True))
    before = task.rewards(examples, [record.draft for record in records])
    after = [
        reward if r.text == r.draft else task.rewards([e], [r.text])[0]
        for (e, r), reward in zip(pairs, before, strict=True)
    ]
    return (
        replace(r, draft_reward=x, reward=y) for r, x, y in zip(records, before, after, strict=True)
    )


def decode_all(
    job: Job,
    backbone: LazyBackbone | None,
    task: Task,
    examples: Sequence[Example],
    settings: Sequence[Setting],
) -> None:
    """Do what is not stored yet. With no backbone, the drafts are only graded."""
    groups, journal = by_draft(settings), job.folder.samples
    batch_size = backbone.batch_size(job) if backbone else job.options.batch_size or 256

    def unfinished() -> list[tuple[int, int]]:
        done, order = journal.keys(), longest_first(examples, range(len(examples)))
        # A group's records for an example are stored together, so its first stands for all.
        firsts = enumerate(group[0].name for group in groups)
        return [
            (g, i) for g, name in firsts for i in order if row_key(examples[i].id, name) not in done
        ]

    def work(items: Sequence[tuple[int, int]]) -> list[Row]:
        rows = []
        for group, members in groupby(items, key=lambda item: item[0]):
            batch = [examples[index] for _, index in members]
            if backbone is None:
                results: Iterable[list[Record]] = [[uncorrected(e, e.draft or "") for e in batch]]
            else:
                results = decode(
                    Pipeline(backbone.on(job), batch_size=len(items)), groups[group], batch
                )
            rows += [
                record.to_row() for records in results for record in _graded(task, batch, records)
            ]
        return rows

    items, total = job.ranks.on_first(unfinished), len(groups) * len(examples)
    if len(items) < total:
        job.say(f"Resuming: {total - len(items):,} of {total:,} are decoded already.")
    job.ranks.predict(
        "decoding" if backbone else "grading", work, items, journal.append, batch_size
    )
    job.ranks.on_first(
        lambda: journal.merge(row_key(e.id, s.name) for s in settings for e in examples)
    )
