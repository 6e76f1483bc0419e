"""The rollout stage: label openings for the training prompts, into a cache that jobs share."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from redraft.decoding.unmask import Unmask
from redraft.errors import RedraftError
from redraft.hashing import digest
from redraft.lightning_modules.rollouts import RolloutModule
from redraft.metrics import GenerativePerplexity
from redraft.metrics.fluency import fluency
from redraft.pipeline import Pipeline
from redraft.planning.recipe import Recipe
from redraft.planning.rollouts import Reward
from redraft.planning.store import RolloutStore, TrainingSet
from redraft.runs import migration
from redraft.runs.identity import Identity, identify
from redraft.runs.ranks import Ranks
from redraft.runs.stage import Stage
from redraft.tasks import Example, Task


def labeller(task: Task, recipe: Recipe) -> Any:
    """What decides a planner's labels, for ``identify``."""
    if task.is_graded:
        return task.grader
    return GenerativePerplexity(recipe.fluency_model).prepare({"_code_": [fluency]})


@dataclass(frozen=True)
class Collector:
    """Rolls out prompts with a pipeline's backbone, sampler and seed, and labels the answers."""

    ranks: Ranks
    pipeline: Pipeline
    task: Task
    recipe: Recipe
    cache_dir: Path

    def __post_init__(self) -> None:
        if not isinstance(self.pipeline.sampler, Unmask) or self.pipeline.sampler.opener:
            raise RedraftError("Training a planner needs sampler=unmask, with no planner in it.")

    @cached_property
    def reward(self) -> Reward:
        """The task's reward, or for open text its fluency."""
        if self.task.is_graded:
            return self.task.rewards
        metric = GenerativePerplexity(self.recipe.fluency_model).to(self.ranks.device)
        return lambda examples, texts: fluency(metric, texts)

    def collect(self, examples: Sequence[Example]) -> TrainingSet:
        """The examples' rollouts. If another job is collecting them, wait and reuse its work."""
        pipeline, recipe, checkpoint = self.pipeline, self.recipe, self.pipeline.backbone.checkpoint
        settings = identify(
            backbone=checkpoint.fingerprint,
            dtype=checkpoint.precision(self.ranks.device.type),
            trainer=self.ranks.options.deciding(training=False),
            sampler=pipeline.sampler,
            pool=recipe.pool,
            give_up_after=recipe.give_up_after,
            seed=pipeline.seed,
            _code_=[RolloutModule, *checkpoint.on(self.ranks.device.type)["_code_"]],
        )
        at_once = min(recipe.give_up_after or recipe.pool.size, recipe.pool.size)
        with ExitStack() as held:
            store, siblings = self.ranks.on_first(partial(self._open, settings, held))
            Stage(
                name="rollouts",
                store=store,
                keys=[example.fingerprint for example in examples],
                items=examples,
                sizes=[example.size for example in examples],
                batch_size=max(1, pipeline.sequences_at_once // at_once),
                resuming="Reusing the cached rollouts of {done} prompts.",
            ).run(self.ranks, partial(self._module, siblings))
        stored = store.entries()
        entries = [stored[example.fingerprint] for example in examples]
        prompts = [example.prompt or example.key for example in examples]
        problems = sorted({example.problem for example in examples if example.problem})
        backbone = checkpoint.path, checkpoint.fingerprint
        return TrainingSet(entries, prompts, backbone, settings["sampler"], problems)

    def _module(self, siblings: Sequence[RolloutStore]) -> RolloutModule:
        known = {question: texts for s in siblings for question, texts in s.answers().items()}
        return RolloutModule(self.pipeline, self.recipe, self.reward, known)

    def _open(self, settings: Identity, held: ExitStack) -> tuple[RolloutStore, list[RolloutStore]]:
        """The locked store, and all that hold the same answers under any reward."""
        reward = identify(reward=labeller(self.task, self.recipe))
        root = self.cache_dir / "rollouts"
        store, siblings = RolloutStore(root / digest(settings, reward)[:16]), []
        for other in (RolloutStore(path.parent) for path in sorted(root.glob("*/store.json"))):
            try:
                description = migration.migrate_store(other.description)
            except RedraftError:  # Damaged, or a later release's: nothing of it is reused.
                continue
            if not migration.changes(description["settings"], settings):
                siblings.append(other)
                store = store if migration.changes(description["reward"], reward) else other
        store.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(store.path / "lock")
        try:
            held.enter_context(lock.acquire(blocking=False))
        except Timeout:
            self.ranks.say(
                f"Waiting for another job, which is collecting rollouts in {store.path}."
            )
            held.enter_context(lock.acquire())
        store.describe(settings, reward)
        return store, siblings
