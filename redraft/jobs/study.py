"""``redraft study``: many settings, one backbone, one table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from redraft.backbones import Backbone
from redraft.config import Composed, varied
from redraft.decoding.infill import longest_gap
from redraft.decoding.unmask import Unmask
from redraft.errors import RedraftError
from redraft.jobs.parts import Parts
from redraft.jobs.plan import Plan
from redraft.jobs.report import publish
from redraft.metrics import Accuracy
from redraft.planning.opening_planner import OpeningPlanner
from redraft.planning.recipe import Recipe
from redraft.plugins import instantiate
from redraft.report.latex import to_latex
from redraft.report.tables import flattened, plain, to_csv
from redraft.runs.decoding import decode_settings
from redraft.runs.run import Run, start
from redraft.runs.training import fit_planner
from redraft.runs.workbench import Workbench
from redraft.storage import to_json
from redraft.studies.base import Findings, Outcome, Quality, Start, Study, pooled
from redraft.studies.frontier import Frontier
from redraft.studies.methods import Variant
from redraft.tasks import Example


def _write(run: Run, rows: list[Outcome], findings: Findings) -> None:
    folder, table = run.folder, plain([{**row.labels, **row.estimates} for row in rows])
    settings = sum(len(row.names) for row in rows)
    folder.write("findings.json", to_json(plain(vars(findings)) | {"settings": settings}))
    metrics = {f"{row.names[0]}/{name}": x for row in rows for name, x in row.estimates.items()}
    folder.write("metrics.json", to_json(plain(metrics)))
    run.tracker.log_table("results", flattened(table))
    run.tracker.log({}, folder.samples)
    written = folder.write("results.csv", to_csv(table))
    written += folder.write("table.tex", to_latex(plain(vars(findings))))
    publish(folder, *written, folder.path / "figures")


def _variant(parts: Parts, options: Mapping[str, Any]) -> Variant:
    """A method of a frontier: the command's own options, with the method's on top."""
    own = Parts(varied(parts.config | {"planner": {"path": None}}, options), parts.checkpoint)
    if own.recipe is not None and own.planner is None:
        raise RedraftError("a frontier trains nothing. Give a trained planner as planner.path.")
    own.refuse_inert(trains=False)
    own.sampler = own.sampler.suited_to(parts.scored)
    return Variant(own.planned, own.corrector)


def _trained(
    run: Run, parts: Parts, training: Sequence[Example], sampler: Unmask, seed: int
) -> Any:
    pipeline = replace(parts.pipeline(run.ranks.device), sampler=sampler, seed=seed)
    recipe, folder = (
        cast(Recipe, parts.recipe),
        f"planners/anneal-{sampler.eos_anneal:g}-seed-{seed}",
    )
    bench = Workbench(run.ranks, pipeline, parts.task, recipe, parts.options.cache_dir)
    return fit_planner(bench, training, run.folder.path / folder)


def _starting_point(
    parts: Parts,
    study: Study,
    quality: Quality,
    backbone: Backbone,
    train: Callable[[Unmask, int], Any],
) -> Start:
    adds_planners = study.uses_planners or isinstance(study, Frontier)
    sampler = (parts.sampler if adds_planners else parts.planned).resolved(backbone)
    return Start(
        sampler,
        parts.corrector,
        parts.options.seed,
        backbone.noise,
        backbone.codec.end_ids,
        lambda sampler, seed: cast(OpeningPlanner, parts.planner) or train(sampler, seed),
        quality,
        longest_gap(parts.scored, sampler.shape[0]),
        any(example.infill for example in parts.scored),
    )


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
    training, examples = parts.train_and_test() if trains else (None, parts.examples())
    if isinstance(study, Frontier):
        study = replace(study, build=partial(_variant, parts), planner=config["planner"]["path"])
    sets = study.sets()
    parts.refuse_inert(trains, iter([(sets, "this study sets it, or does without")]), varied=sets)
    if study.varies_denoising and any(example.draft is not None for example in examples):
        raise RedraftError("This study varies the denoising, which rows with a draft skip.")
    measured = {s.name: s.cls for s in parts.scorers}
    quality = study.quality_among(
        measured | ({"accuracy": Accuracy} if parts.task.is_graded else {})
    )
    manifest = parts.manifest(examples, training, study=study.identity(), _code_=[type(study)])
    work = parts.about(examples, manifest).after("for each setting")
    if config.only_plans:
        plan = Plan(parts, examples)
        untrained = partial(plan.stand_in, training or [])
        settings = study.settings(_starting_point(parts, study, quality, plan.backbone, untrained))
        return plan.with_decoding(settings).show()
    with start(parts.options, manifest, config, work) as run:
        parts.rehearse(run)
        pipeline, train = (
            parts.pipeline(run.ranks.device),
            partial(_trained, run, parts, training or []),
        )
        starting_point = _starting_point(parts, study, quality, pipeline.backbone, train)
        settings = study.settings(starting_point)
        decode_settings(run, pipeline, parts.task, examples, settings)
        del pipeline  # Its memory is for the scorers.
        if results := parts.measure(run, examples, manifest):
            rows = pooled(settings, results)
            _write(run, rows, study.analyse(starting_point, rows, results))
