"""``redraft evaluate``: denoise, correct, score and report."""

from functools import partial
from pathlib import Path

from redraft.config import Config
from redraft.errors import RedraftError
from redraft.jobs.parts import Parts
from redraft.jobs.report import publish
from redraft.report.tables import plain
from redraft.runs.decoding import decode
from redraft.runs.folder import RunFolder
from redraft.runs.run import start
from redraft.storage import to_json
from redraft.tasks.files.rows import PLAIN_TEXT, line_ends


def _write_text(folder: RunFolder, source: Path | None) -> list[Path]:
    """The mended lines of a text file, with the line ends that they had."""
    if source is None or source.suffix.lower() not in PLAIN_TEXT:
        return []
    lines = zip(folder.samples, line_ends(source.expanduser()), strict=False)
    text = "".join(row["text"].replace("\n", " ") + end for row, end in lines)
    return folder.write("corrected.txt", text)


def run(config: Config) -> None:
    """Run the command."""
    parts = Parts(config)
    task, examples = parts.task, parts.task.examples()
    if config.get("needs_file") and task.path is None:
        raise RedraftError("Give the text to mend with task.path=FILE.")
    if parts.planner is None and parts.recipe is not None:
        raise RedraftError(
            "Give a trained planner with planner.path=FOLDER. `redraft train` makes one."
        )
    decodes = parts.corrector is not None or any(example.draft is None for example in examples)
    manifest = parts.manifest(examples, decodes=decodes)
    with start(parts.options, manifest, config) as run:
        if decodes:
            decode(run, partial(parts.pipeline, run), task, examples, parts.batch_size)
        else:
            decode(run, None, task, examples, parts.options.batch_size or 256)
        if results := parts.measure(run, examples, manifest):
            run.folder.write("metrics.json", to_json(metrics := plain(results.estimates())))
            run.tracker.log(metrics, run.folder.samples)
            publish(run.folder, *_write_text(run.folder, task.path))
