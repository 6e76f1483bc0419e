"""``redraft study``: many settings, one backbone, one table."""

from collections.abc import Sequence

from redraft.config import Config, instantiate
from redraft.decoding.unmask import Unmask
from redraft.errors import RedraftError
from redraft.jobs.decoding import decode_all
from redraft.jobs.job import Job, start
from redraft.jobs.parts import Parts, fingerprint
from redraft.jobs.planner import train
from redraft.jobs.report import publish
from redraft.jobs.rollouts import Collector
from redraft.jobs.scoring import Scorers
from redraft.planning.planner import Planner
from redraft.report.tables import flattened, plain, to_csv
from redraft.storage import write_json, write_text
from redraft.studies.base import Findings, Row, Start, Study, pooled
from redraft.tasks import Example


def _write(job: Job, rows: list[Row], findings: Findings) -> None:
    folder, table = job.folder, plain([{**row.labels, **row.estimates} for row in rows])
    settings = sum(len(row.names) for row in rows)
    write_text(folder.path / "results.csv", to_csv(table))
    write_json(folder.path / "findings.json", plain(vars(findings)) | {"settings": settings})
    metrics = {f"{row.names[0]}/{name}": x for row in rows for name, x in row.estimates.items()}
    folder.write_metrics(plain(metrics))
    job.tracker.log_table("results", flattened(table))
    job.tracker.log({}, folder.samples)
    publish(folder, folder.path / "results.csv", folder.path / "figures")


def _starting_point(job: Job, parts: Parts, study: Study, training: Sequence[Example]) -> Start:
    def planner(sampler: Unmask, seed: int) -> Planner:
        folder = job.folder.path / "planners" / f"anneal-{sampler.eos_anneal:g}-seed-{seed}"
        return parts.planner or train(Collector(job, parts, sampler, seed), training, folder, None)

    backbone = parts.backbone.on(job)
    return Start(
        sampler=(parts.sampler if study.uses_planners else parts.planned).resolved(backbone),
        corrector=parts.corrector,
        seed=job.options.seed,
        noise=backbone.noise,
        end_ids=backbone.codec.end_ids,
        planner=planner,
    )


def run(config: Config) -> None:
    parts = Parts(config)
    study: Study = instantiate("study", config["study"])
    trains = study.uses_planners and parts.planner is None
    training, examples = parts.task.train_and_test() if trains else ([], parts.task.examples())
    if study.varies_denoising and any(example.draft is not None for example in examples):
        raise RedraftError("This study varies the denoising, which rows with a draft skip.")
    scorers = Scorers(config)
    study.quality_among([*scorers.classes, *["accuracy"] * parts.task.is_graded])
    manifest = parts.manifest(examples) | {"scorers": scorers.manifest}
    manifest["settings"]["study"] = study.identity()
    manifest["settings"]["task"]["training examples"] = fingerprint(training)
    with start(config, manifest) as job:
        begin = _starting_point(job, parts, study, training)
        settings = study.settings(begin)
        decode_all(job, parts.backbone, parts.task, examples, settings)
        scorers.score(job, parts.backbone)
        if job.ranks.rank == 0:
            results = scorers.results(job.folder)
            rows = pooled(settings, results)
            _write(job, rows, study.analyse(begin, rows, results))
