"""``redraft train``: collect rollouts, fit a planner, and test it against other openings."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch
from lightning.pytorch.loggers import Logger

from redraft.callbacks.export import ExportBest
from redraft.config import Config
from redraft.datamodules.rollouts import RolloutsDataModule
from redraft.errors import RedraftError
from redraft.jobs.decoding import longest_first
from redraft.jobs.job import start
from redraft.jobs.parts import Parts, fingerprint
from redraft.jobs.report import publish
from redraft.jobs.rollouts import Collector
from redraft.journal import Row
from redraft.lightning_modules.planner import PlannerModule
from redraft.metrics.intervals import bootstrap, mean_of
from redraft.planning.network import PlannerNetwork
from redraft.planning.planner import Planner
from redraft.report.tables import plain
from redraft.storage import read_versioned
from redraft.tasks import Example


def train(
    collector: Collector, examples: Sequence[Example], folder: Path, logger: Logger | None
) -> Planner:
    """The planner in ``folder / "planner"``, which is trained first unless it is there."""
    job, recipe, exported = collector.job, collector.recipe, folder / "planner"
    if job.ranks.on_first(exported.exists):
        return Planner.load(exported)
    entries = collector.collect(examples)
    if all(entry.labels.min() == entry.labels.max() for entry in entries):
        job.say("warning: no reward depends on the opening, so there is nothing to learn.")
    data = RolloutsDataModule(
        entries, [e.prompt or e.key for e in examples], recipe, collector.seed
    )
    torch.manual_seed(collector.seed)
    network = PlannerNetwork(recipe.architecture, entries[0].hidden().shape[-1], entries[0].length)

    def save(to: Path, accuracy: float) -> None:
        backbone = collector.parts.backbone
        Planner(network, recipe.inference_pool, (backbone.path, backbone.fingerprint)).save(
            to,
            sampler=asdict(collector.sampler),
            prompts=len(entries),
            forwards=sum(entry.forwards for entry in entries),
            validation_accuracy=accuracy,
        )

    module = PlannerModule(network, recipe, collector.seed)
    export = ExportBest(exported, save, "val/accuracy", sign=1)
    options = {"logger": logger or False, "max_epochs": recipe.epochs, "log_every_n_steps": 10}
    job.ranks.fit(module, data, export, folder, **options)
    return Planner.load(exported)


def _test(collector: Collector, planner: Planner, examples: Sequence[Example]) -> None:
    """Store the planner's answers, each with the rewards of all four arms."""
    job, journal = collector.job, collector.job.folder.samples

    @torch.inference_mode()
    def work(indices: Sequence[int]) -> list[Row]:
        batch = [examples[index] for index in indices]
        arms = collector.explore(batch).compare(planner, planner.pool)
        planned = replace(
            collector.pipeline(),
            sampler=replace(collector.sampler, opener=planner),
            batch_size=len(batch),
        )
        rows = []
        for index, record in enumerate(planned.draft(batch)):
            rewards = {arm: float(values[index]) for arm, values in arms.items()}
            graded = replace(record, draft_reward=rewards["planner"], reward=rewards["planner"])
            rows.append(graded.to_row() | {"arms": rewards})
        return rows

    done = job.ranks.on_first(journal.keys)
    items = longest_first(
        examples, (i for i, example in enumerate(examples) if example.id not in done)
    )
    job.ranks.predict(
        "testing",
        work,
        items,
        journal.append,
        max(1, collector.parts.backbone.batch_size(job) // 4),
    )
    job.ranks.on_first(lambda: journal.merge(example.id for example in examples))


def run(config: Config) -> None:
    parts = Parts(config)
    if parts.recipe is None or parts.recipe.path is not None:
        raise RedraftError(
            "Training makes a new planner. Give planner=default or planner=paper, and no "
            "planner.path."
        )
    sampler, (training, testing) = parts.unmask(), parts.task.train_and_test()
    manifest = parts.manifest(testing)
    manifest["settings"]["task"]["training examples"] = fingerprint(training)
    with start(config, manifest) as job:
        collector = Collector(job, parts, sampler, job.options.seed)
        _test(collector, train(collector, training, job.folder.path, job.tracker.logger), testing)
        if job.ranks.rank == 0:
            arms = [row["arms"] for row in job.folder.samples]
            measured = [
                mean_of(f"test/{arm}", [rewards[arm] for rewards in arms]) for arm in arms[0]
            ]
            estimates = {
                name: value for found in bootstrap(measured) for name, value in found.items()
            }
            estimates["test/planner_gain"] = (
                estimates["test/planner"] - estimates["test/confidence"]
            )
            job.folder.write_metrics(metrics := plain(estimates))
            # What a sweep should tune on, since the test set must not choose anything.
            notes = read_versioned(job.folder.path / "planner" / "planner.json")["training"]
            tuning = {"val/best_accuracy": {"value": notes["validation_accuracy"]}}
            job.tracker.log(metrics | tuning, job.folder.samples)
            publish(job.folder)
            print(f"Use it with: planner=default planner.path={job.folder.path / 'planner'}")
