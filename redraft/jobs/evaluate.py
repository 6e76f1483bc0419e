"""``redraft evaluate``: denoise, correct, score and report."""

from pathlib import Path

from redraft.config import Config
from redraft.errors import RedraftError
from redraft.jobs.decoding import decode_all
from redraft.jobs.job import start
from redraft.jobs.parts import Parts
from redraft.jobs.report import publish
from redraft.jobs.scoring import Scorers
from redraft.report.tables import plain
from redraft.runs import RunFolder
from redraft.storage import atomically
from redraft.studies.setting import Setting
from redraft.tasks.files import PLAIN_TEXT


def _write_text(folder: RunFolder) -> Path:
    """The mended lines of a text file, in the places that they had."""
    path = folder.path / "corrected.txt"
    with atomically(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.writelines(row["text"].replace("\n", " ") + "\n" for row in folder.samples)
    return path


def run(config: Config) -> None:
    parts = Parts(config)
    examples, sampler = parts.task.examples(), parts.planned
    if config.get("needs_file") and parts.task.path is None:
        raise RedraftError("Give the text to mend with task.path=FILE.")
    if parts.recipe is not None and parts.planner is None:
        raise RedraftError(
            "Give a trained planner with planner.path=FOLDER. `redraft train` makes one."
        )
    scorers = Scorers(config)
    uses_backbone = (
        parts.corrector is not None
        or scorers.need_backbone
        or any(e.draft is None for e in examples)
    )
    with start(
        config, parts.manifest(examples, uses_backbone) | {"scorers": scorers.manifest}
    ) as job:
        setting = Setting(None, sampler, parts.corrector, job.options.seed)
        decode_all(job, parts.backbone if uses_backbone else None, parts.task, examples, [setting])
        scorers.score(job, parts.backbone)
        if job.ranks.rank == 0:
            results = scorers.results(job.folder)
            job.folder.write_metrics(metrics := plain(results.estimates()))
            job.tracker.log(metrics, job.folder.samples)
            is_text = parts.task.path is not None and parts.task.path.suffix.lower() in PLAIN_TEXT
            publish(job.folder, *([_write_text(job.folder)] if is_text else []))
