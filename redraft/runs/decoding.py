"""The stages that fill ``samples.jsonl``: decoding, and grading again under a changed grader."""

from collections.abc import Callable, Sequence
from functools import partial

from redraft.hashing import digest
from redraft.lightning_modules.decoding import DecodingModule, StudyModule
from redraft.lightning_modules.scoring import GradingModule
from redraft.pipeline import Pipeline, examples_at_once
from redraft.runs.identity import Identity
from redraft.runs.journal import StoredRecords, row_key
from redraft.runs.run import Run
from redraft.runs.stage import Stage
from redraft.studies.setting import Setting, by_draft
from redraft.tasks import Example, Task

_RESUMING = "Resuming: {done} of {total} are decoded already."


def decode(
    run: Run,
    pipeline: Callable[[], Pipeline] | None,
    task: Task,
    examples: Sequence[Example],
    batch_size: int,
) -> None:
    """Decode and grade what is not stored yet. With no pipeline, the drafts are only graded."""
    keys, sizes = [e.id for e in examples], [e.size for e in examples]
    items = examples if pipeline else [e.record(e.draft or "") for e in examples]
    name, journal = "decoding" if pipeline else "grading", run.folder.samples
    stage = Stage(name, journal, keys, items, sizes, batch_size, resuming=_RESUMING)
    if stage.run(
        run.ranks,
        lambda: DecodingModule(pipeline(), task) if pipeline else GradingModule(task, examples),
    ):
        run.ranks.on_first(partial(run.folder.vouch, "samples.jsonl"))


def decode_settings(
    run: Run,
    pipeline: Pipeline,
    task: Task,
    examples: Sequence[Example],
    settings: Sequence[Setting],
) -> None:
    """The same for every setting of a study."""
    groups = by_draft(settings)
    items = [(group, example) for group in groups for example in examples]
    stage = Stage(
        name="decoding",
        store=run.folder.samples,
        keys=[[row_key(example.id, s.name) for s in group] for group, example in items],
        items=items,
        sizes=[(-number, example.size) for number in range(len(groups)) for example in examples],
        batch_size=examples_at_once(examples, pipeline.sampler, None, pipeline.sequences_at_once),
        stored=(row_key(example.id, s.name) for s in settings for example in examples),
        resuming=_RESUMING,
    )
    if stage.run(run.ranks, lambda: StudyModule(pipeline, task)):
        run.ranks.on_first(partial(run.folder.vouch, "samples.jsonl"))


def regrade(run: Run, task: Task, examples: Sequence[Example], grader: Identity) -> None:
    """Give the stored records ``grader``'s rewards, unless they have them already."""
    folder, ranks = run.folder, run.ranks
    if ranks.on_first(lambda: folder.manifest["grader"]) == grader:
        return
    folder.refuse_if_edited("samples.jsonl")
    ranks.say("The grader has changed, so the stored answers are graded again.")
    places = {row_key(r["id"], r.get("setting")): (at, False) for at, r in folder.samples.located()}
    records = StoredRecords(folder.samples, list(places.values()))
    graded = folder.scores(f"regraded-{digest(grader)[:8]}")
    stage = Stage("grading", graded, list(places), records, [0] * len(places), batch_size=256)
    stage.run(ranks, lambda: GradingModule(task, examples))

    def adopt() -> None:
        folder.vouch("samples.jsonl", graded.path)
        graded.path.replace(folder.samples.path)
        folder.write_manifest(folder.manifest | {"grader": grader})

    ranks.on_first(adopt)
