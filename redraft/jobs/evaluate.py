"""``redraft evaluate``: denoise, correct, score and report."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from redraft.config import Composed
from redraft.errors import RedraftError
from redraft.jobs import inert
from redraft.jobs.parts import Parts
from redraft.jobs.plan import Plan
from redraft.jobs.report import publish
from redraft.pipeline import examples_at_once
from redraft.records import Record
from redraft.report.console import show_edits
from redraft.report.tables import plain
from redraft.runs.decoding import decode
from redraft.runs.folder import RunFolder
from redraft.runs.run import start
from redraft.storage import to_json
from redraft.tasks import Example


def _write_mended(folder: RunFolder, parts: Parts, examples: Sequence[Example]) -> list[Path]:
    """The user's file, with the corrected texts in place of its drafts."""
    source, rows = parts.task.scored_file, {e.id: e.row for e in examples if e.draft is not None}
    if not (source and rows and parts.corrector and getattr(parts.corrector, "apply", True)):
        return []
    changed = (row for row in folder.samples if row["id"] in rows and row["text"] != row["draft"])
    content = parts.task.rewritten({rows[row["id"]]: row["text"] for row in changed})
    suffix = "".join(source.suffixes[-2 if source.suffix.lower() == ".gz" else -1 :])
    name = f"corrected{suffix}"
    is_source = (folder.path / name).exists() and source.samefile(folder.path / name)
    return folder.write(f"corrected.again{suffix}" if is_source else name, content)


def _inert(parts: Parts, examples: Sequence[Example]) -> inert.Inert:
    decodes = parts.corrector or any(example.draft is None for example in examples)
    if not decodes and not any(scorer.cls.needs_backbone for scorer in parts.scorers):
        yield ["backbone"], "nothing is generated or corrected, and no metric needs a backbone"


def run(config: Composed) -> None:
    """Run the command."""
    parts = Parts(config)
    if parts.planner is None and parts.recipe is not None:
        raise RedraftError(
            "Give a trained planner with planner.path=FOLDER. `redraft train` makes one."
        )
    task, examples = parts.task, parts.examples()
    parts.refuse_inert(False, _inert(parts, examples))
    decodes = parts.corrector is not None or any(example.draft is None for example in examples)
    manifest = parts.manifest(examples, decodes=decodes)
    if config.only_plans:
        return Plan(parts, examples).with_decoding().show()
    with start(parts.options, manifest, config, parts.about(examples, manifest)) as run:
        if decodes:
            parts.rehearse(run)
            size = examples_at_once(examples, parts.sampler, parts.corrector, parts.batch_size)
            decode(run, partial(parts.pipeline, run.ranks.device), task, examples, size)
        else:
            decode(run, None, task, examples, parts.options.batch_size or 256)
        if results := parts.measure(run, examples, manifest):
            run.folder.write("metrics.json", to_json(metrics := plain(results.estimates())))
            run.tracker.log(metrics, run.folder.samples)
            if any(example.draft is not None for example in examples):
                show_edits(map(Record.from_row, run.folder.samples))
            publish(run.folder, *_write_mended(run.folder, parts, examples))
