"""``redraft study``: many settings, one backbone, one table."""

from dataclasses import replace

from redraft.config import Config, instantiate, options
from redraft.decoding.unmask import Unmask
from redraft.errors import RedraftError
from redraft.hashing import digest
from redraft.jobs.decoding import decode_all
from redraft.jobs.job import Job, start
from redraft.jobs.parts import Parts, fingerprint
from redraft.jobs.planner import train
from redraft.jobs.report import publish
from redraft.jobs.rollouts import Collector
from redraft.jobs.scoring import Scorers
from redraft.planning.planner import Planner
from redraft.report.tables import plain, to_csv
from redraft.storage import write_json, write_text
from redraft.studies.base import Findings, Row, Start, Study, pooled
from redraft.studies.grid import Grid
from redraft.studies.results import Results, built_in_scorers


def _write(job: Job, rows: list[Row], findings: Findings) -> None:
    folder = job.folder
    table = plain([{**row.labels, **row.estimates} for row in rows])
    write_text(folder.path / "results.csv", to_csv(table))
    write_json(
        folder.path / "findings.json",
        plain(vars(findings)) | {"settings": sum(len(row.names) for row in rows)},
    )
    metrics = plain(
        {f"{row.names[0]}/{name}": value for row in rows for name, value in row.estimates.items()}
    )
    folder.write_metrics(metrics)
    job.tracker.log(metrics, folder.samples)
    publish(folder, folder.path / "results.csv", folder.path / "figures")


def run(config: Config) -> None:
    parts = Parts(config)
    study: Study = instantiate("study", config["study"])
    trains = study.uses_planners and parts.planner is None
    training, examples = parts.task.train_and_test() if trains else ([], parts.task.examples())
    if study.varies_denoising and any(example.draft is not None for example in examples):
        raise RedraftError(
            "This study varies the denoising, which rows with a draft skip. Remove that column."
        )
    scorers = Scorers(config)
    study.quality_among([*scorers.classes, *["accuracy"] * parts.task.is_graded])
    manifest = parts.manifest(examples) | {"scorers": scorers.manifest}
    # What only steers the analysis may change between starts.
    described = {
        k: v
        for k, v in options(config["study"]).items()
        if k not in ("quality", "similarity_floor")
    }
    manifest["settings"]["study"] = (
        {"blocks": digest(study.combinations)} if isinstance(study, Grid) else described
    )
    manifest["settings"]["task"]["training examples"] = fingerprint(training)
    with start(config, manifest) as job:

        def planner(sampler: Unmask, seed: int) -> Planner:
            folder = job.folder.path / "planners" / f"anneal-{sampler.eos_anneal:g}-seed-{seed}"
            return parts.planner or train(
                Collector(job, parts, sampler, seed), training, folder, None
            )

        backbone, sampler = parts.backbone.on(job), parts.sampler
        if parts.planner and not study.uses_planners:
            sampler = replace(parts.unmask(), opener=parts.planner)
        begin = Start(
            sampler.resolved(backbone),
            parts.corrector,
            job.options.seed,
            backbone.noise,
            backbone.codec.end_ids,
            planner,
        )
        del backbone  # Or scoring could not free it.
        settings = study.settings(begin)
        decode_all(job, parts.backbone, parts.task, examples, settings)
        scorers.score(job, parts.backbone)
        if job.ranks.rank == 0:
            results = Results(job.folder, built_in_scorers(job.folder.manifest) | scorers.classes)
            rows = pooled(settings, results)
            _write(job, rows, study.analyse(begin, rows, results))
