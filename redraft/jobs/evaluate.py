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
from redraft.report.tables import plain
from redraft.runs.decoding import decode
from redraft.runs.folder import RunFolder
from redraft.runs.run import start
from redraft.storage import to_json
from redraft.tasks import Example
from redraft.tasks.files.rows import PLAIN_TEXT, line_ends


def _write_text(folder: RunFolder, source: Path | None) -> list[Path]:
    """The mended lines of a text file, with the line ends that they had."""
    if source is None or source.suffix.lower() not in PLAIN_TEXT:
        return []
    lines = zip(folder.samples, line_ends(source.expanduser()), strict=False)
    text = "".join(row["text"].replace("\n", " ") + end for row, end in lines)
    return folder.write("corrected.txt", text)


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
            decode(run, partial(parts.pipeline, run.ranks.device), task, examples, parts.batch_size)
        else:
            decode(run, None, task, examples, parts.options.batch_size or 256)
        if results := parts.measure(run, examples, manifest):
            run.folder.write("metrics.json", to_json(metrics := plain(results.estimates())))
            run.tracker.log(metrics, run.folder.samples)
            publish(run.folder, *_write_text(run.folder, task.path))
