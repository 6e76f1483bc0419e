"""An opening planner's stages: label openings into a cache that jobs share, fit, and test."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from redraft.callbacks.export import ExportBest
from redraft.datamodules.rollouts import RolloutsDataModule
from redraft.errors import RedraftError
from redraft.hashing import digest
from redraft.lightning_modules.planner import PlannerModule
from redraft.lightning_modules.rollouts import PlannerTestModule, RolloutModule
from redraft.planning.opening_planner import OpeningPlanner
from redraft.planning.recipe import Recipe
from redraft.planning.store import RolloutStore, TrainingSet
from redraft.runs import migration
from redraft.runs.fitting import fit
from redraft.runs.identity import Identity
from redraft.runs.journal import Journal
from redraft.runs.stage import Stage
from redraft.runs.workbench import Workbench
from redraft.tasks import Example


def _open(
    bench: Workbench, settings: Identity, reward: Identity, held: ExitStack
) -> tuple[RolloutStore, list[RolloutStore]]:
    """The locked store, and all that hold the same answers under any reward."""
    root = bench.cache_dir / "rollouts"
    store, siblings = RolloutStore(root / digest(settings, reward)[:16]), []
    for other in (RolloutStore(path.parent) for path in sorted(root.glob("*/store.json"))):
        try:
            description = migration.migrate_store(other.description)
        except RedraftError:  # Damaged, or a later release's: nothing of it is reused.
            continue
        if not migration.changes(description["settings"], settings):
            siblings.append(other)
            store = store if migration.changes(description["reward"], reward) else other
    bench.claim(store, settings, reward, held)
    return store, siblings


def collect(bench: Workbench, recipe: Recipe, examples: Sequence[Example]) -> TrainingSet:
    """The examples' rollouts. If another job is collecting them, wait and reuse its work."""
    pipeline, checkpoint = bench.pipeline, bench.pipeline.backbone.checkpoint
    settings, reward = bench.identities(
        RolloutModule,
        sampler=pipeline.sampler,
        pool=recipe.pool,
        give_up_after=recipe.give_up_after,
    )
    at_once = min(recipe.give_up_after or recipe.pool.size, recipe.pool.size)

    def module() -> RolloutModule:
        known = {question: texts for s in siblings for question, texts in s.answers().items()}
        return RolloutModule(pipeline, recipe, bench.reward, known)

    with ExitStack() as held:
        store, siblings = bench.ranks.on_first(partial(_open, bench, settings, reward, held))
        Stage(
            name="rollouts",
            store=store,
            keys=[example.fingerprint for example in examples],
            items=examples,
            sizes=[example.size for example in examples],
            batch_size=max(1, pipeline.sequences_at_once // at_once),
            resuming="Reusing the cached rollouts of {done} prompts.",
        ).run(bench.ranks, module)
    stored = store.entries()
    entries = [stored[example.fingerprint] for example in examples]
    prompts = [example.prompt or example.key for example in examples]
    problems = sorted({example.problem for example in examples if example.problem})
    backbone = checkpoint.path, checkpoint.fingerprint
    return TrainingSet(entries, prompts, backbone, settings["sampler"], problems)


def fit_opening(
    bench: Workbench, recipe: Recipe, examples: Sequence[Example], exported: Path, logger: Any
) -> None:
    """Collect rollouts, fit a planner to them, and export it."""
    rollouts = collect(bench, recipe, examples)
    if all(entry.labels.min() == entry.labels.max() for entry in rollouts.entries):
        bench.ranks.say("warning: no reward depends on the opening, so there is nothing to learn.")
    data = RolloutsDataModule(rollouts, recipe, bench.pipeline.seed)
    export = ExportBest(exported, monitor="val/accuracy", mode="max")
    options = {"logger": logger, "max_epochs": recipe.epochs, "log_every_n_steps": 10}
    fit(bench.ranks, PlannerModule.for_data(data), data, export, **options)


def compare_openings(
    bench: Workbench, planner: OpeningPlanner, examples: Sequence[Example], journal: Journal
) -> None:
    """Store the planner's answers, each with the rewards of all four arms."""
    pipeline, keys, sizes = bench.pipeline, [e.id for e in examples], [e.size for e in examples]
    batch_size = max(1, pipeline.sequences_at_once // 4)  # Each prompt has several arms.
    stage = Stage("testing", journal, keys, examples, sizes, batch_size)
    stage.run(bench.ranks, lambda: PlannerTestModule(pipeline, planner, bench.reward))
