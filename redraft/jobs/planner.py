"""``redraft train``: train a planner, and test it against the methods that need no training."""

from redraft.config import Composed
from redraft.decoding.unmask import Unmask
from redraft.errors import RedraftError
from redraft.jobs.parts import Parts
from redraft.jobs.plan import Plan
from redraft.jobs.report import publish
from redraft.report.tables import plain
from redraft.runs.examination import examine
from redraft.runs.run import start
from redraft.runs.training import fit_planner
from redraft.runs.workbench import Workbench
from redraft.storage import to_json


def run(config: Composed) -> None:
    """Run the command."""
    parts = Parts(config)
    if (
        parts.recipe is None
        or parts.recipe.path is not None
        or not isinstance(parts.sampler, Unmask)
    ):
        raise RedraftError(
            "Training makes a new planner. It needs planner=default, opening or paper, "
            "sampler=unmask, and no planner.path."
        )
    parts.refuse_inert(trains=True)
    training, testing = parts.train_and_test()
    manifest = parts.manifest(testing, training)
    work = parts.about(testing, manifest).after(f"{len(training):,} training prompts")
    if config.only_plans:
        return Plan(parts, testing).with_training(training).with_test().show()
    with start(parts.options, manifest, config, work) as run:
        folder, cache_dir = run.folder, parts.options.cache_dir
        bench = Workbench(
            run.ranks, parts.pipeline(run.ranks.device), parts.task, parts.recipe, cache_dir
        )
        planner = fit_planner(bench, training, folder.path, run.tracker.logger or False)
        estimates, findings = examine(bench, planner, testing, folder)
        if run.ranks.rank == 0:
            forwards = {"value": planner.training["forwards"], "low": None, "high": None}
            metrics = plain(estimates) | {"train/forwards": forwards}
            folder.write("metrics.json", to_json(metrics))
            folder.write("findings.json", to_json(plain(vars(findings))))
            # What a sweep should tune on, since the test set must not choose anything.
            tuning = {"val/best_accuracy": {"value": planner.training["validation_accuracy"]}}
            run.tracker.log(metrics | tuning, folder.samples)
            publish(folder)
            print(f"Use it with: planner=default planner.path={folder.path / 'planner'}")
