"""``redraft train``: collect rollouts, fit a planner, and test it against other openings."""

from redraft.config import Composed
from redraft.decoding.unmask import Unmask
from redraft.errors import RedraftError
from redraft.jobs.parts import Parts
from redraft.jobs.report import publish
from redraft.metrics.intervals import mean_of
from redraft.report.tables import plain
from redraft.runs.rollouts import Collector
from redraft.runs.run import start
from redraft.runs.training import compare_openings, fit_planner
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
            "Training makes a new planner. It needs planner=default or planner=paper, "
            "sampler=unmask, and no planner.path."
        )
    parts.refuse_inert(trains=True)
    training, testing = parts.train_and_test()
    manifest = parts.manifest(testing, training)
    work = parts.about(testing, manifest).after(f"{len(training):,} training prompts")
    with start(parts.options, manifest, config, work) as run:
        folder, cache_dir = run.folder, parts.options.cache_dir
        collector = Collector(run.ranks, parts.pipeline(run), parts.task, parts.recipe, cache_dir)
        planner = fit_planner(collector, training, folder.path, run.tracker.logger or False)
        compare_openings(collector, planner, testing, folder.samples)
        if run.ranks.rank == 0:
            arms = [row["arms"] for row in folder.samples]
            estimates = {f"test/{arm}": mean_of([row[arm] for row in arms]) for arm in arms[0]}
            gain = estimates["test/planner"] - estimates["test/confidence"]
            metrics = plain(estimates | {"test/planner_gain": gain})
            folder.write("metrics.json", to_json(metrics))
            # What a sweep should tune on, since the test set must not choose anything.
            tuning = {"val/best_accuracy": {"value": planner.training["validation_accuracy"]}}
            run.tracker.log(metrics | tuning, folder.samples)
            publish(folder)
            print(f"Use it with: planner=default planner.path={folder.path / 'planner'}")
