"""``redraft study``: many settings, one backbone, one table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from redraft.config import Composed
from redraft.decoding.unmask import Unmask
from redraft.errors import RedraftError
from redraft.jobs import inert
from redraft.jobs.parts import Parts
from redraft.jobs.report import publish
from redraft.metrics import Accuracy
from redraft.planning.opening_planner import OpeningPlanner
from redraft.planning.recipe import Recipe
from redraft.plugins import instantiate
from redraft.report.tables import flattened, plain, to_csv
from redraft.runs.decoding import decode_settings
from redraft.runs.run import Run, start
from redraft.runs.training import fit_planner
from redraft.runs.workbench import Workbench
from redraft.storage import to_json
from redraft.studies.base import Findings, Outcome, Quality, Start, Study, pooled
from redraft.tasks import Example


def _write(run: Run, rows: list[Outcome], findings: Findings) -> None:
    folder, table = run.folder, plain([{**row.labels, **row.estimates} for row in rows])
    settings = sum(len(row.names) for row in rows)
    folder.write("findings.json", to_json(plain(vars(findings)) | {"settings": settings}))
    metrics = {f"{row.names[0]}/{name}": x for row in rows for name, x in row.estimates.items()}
    folder.write("metrics.json", to_json(plain(metrics)))
    run.tracker.log_table("results", flattened(table))
    run.tracker.log({}, folder.samples)
    publish(folder, *folder.write("results.csv", to_csv(table)), folder.path / "figures")


def _starting_point(
    run: Run, parts: Parts, study: Study, training: Sequence[Example] | None, quality: Quality
) -> Start:
    def planner(sampler: Unmask, seed: int) -> OpeningPlanner:
        if parts.planner or training is None:
            return cast(OpeningPlanner, parts.planner)
        pipeline = replace(parts.pipeline(run), sampler=sampler, seed=seed)
        bench = Workbench(
            run.ranks, pipeline, parts.task, cast(Recipe, parts.recipe), parts.options.cache_dir
        )
        name = f"anneal-{sampler.eos_anneal:g}-seed-{seed}"
        return cast(
            OpeningPlanner, fit_planner(bench, training, run.folder.path / "planners" / name)
        )

    backbone = parts.backbone(run)
    sampler = (parts.sampler if study.uses_planners else parts.pipeline(run).sampler).resolved(
        backbone
    )
    seed, end_ids = parts.options.seed, backbone.codec.end_ids
    return Start(sampler, parts.corrector, seed, backbone.noise, end_ids, planner, quality)


def run(config: Composed) -> None:
    """Run the command."""
    parts = Parts(config)
    study: Study = instantiate("study", config["study"])
    trains = study.uses_planners and parts.planner is None
    if study.uses_planners and not isinstance(
        parts.planner or parts.recipe, OpeningPlanner | Recipe
    ):
        raise RedraftError(
            "This study is about openings, and needs planner=opening or planner=paper. For a "
            "planner of every step, use study=frontier."
        )
    sets = study.sets()
    parts.refuse_inert(trains, iter([(sets, "this study sets it, or does without")]), varied=sets)
    training, examples = parts.train_and_test() if trains else (None, parts.examples())
    given = [example.draft is not None for example in examples]
    if any(given) and study.varies_denoising:
        raise RedraftError("This study varies the denoising, which rows with a draft skip.")
    if all(given):
        inert.refuse(config, iter([(["sampler", "planner"], "every row has a draft")]))
    measured = {s.name: s.cls for s in parts.scorers}
    quality = study.quality_among(
        measured | ({"accuracy": Accuracy} if parts.task.is_graded else {})
    )
    manifest = parts.manifest(examples, training, study=study.identity(), _code_=[type(study)])
    work = parts.about(examples, manifest).after("for each setting")
    with start(parts.options, manifest, config, work) as run:
        parts.rehearse(run)
        starting_point = _starting_point(run, parts, study, training, quality)
        settings = study.settings(starting_point)
        decode_settings(run, parts.pipeline(run), parts.task, examples, settings)
        if results := parts.measure(run, examples, manifest):
            rows = pooled(settings, results)
            _write(run, rows, study.analyse(starting_point, rows, results))
