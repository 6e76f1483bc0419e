"""What training any planner works with: ranks, a pipeline, rewards and a shared cache."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from filelock import FileLock, Timeout

from redraft.decoding.unmask import Unmask
from redraft.errors import RedraftError
from redraft.lightning_modules.trials import Item, TrialModule, trial_key
from redraft.metrics import GenerativePerplexity
from redraft.metrics.fluency import fluency
from redraft.metrics.intervals import Array
from redraft.pipeline import Pipeline
from redraft.planning.planner import Planner
from redraft.planning.recipe import Learning
from redraft.planning.rollouts import Reward
from redraft.planning.store import Shards
from redraft.runs.identity import Identity, identify
from redraft.runs.journal import Journal
from redraft.runs.ranks import Ranks
from redraft.runs.stage import Stage
from redraft.tasks import Task


def labeller(task: Task, recipe: Learning) -> Any:
    """What decides a planner's labels, for ``identify``."""
    if task.is_graded:
        return task.grader
    return GenerativePerplexity(recipe.fluency_model).prepare({"_code_": [fluency]})


@dataclass(frozen=True)
class Workbench:
    """Answers prompts with a pipeline's backbone, sampler and seed, and labels the answers."""

    ranks: Ranks
    pipeline: Pipeline
    task: Task
    recipe: Learning
    cache_dir: Path

    def __post_init__(self) -> None:
        sampler = self.pipeline.sampler
        if not isinstance(sampler, Unmask) or sampler.opener or isinstance(sampler.order, Planner):
            raise RedraftError("Training a planner needs sampler=unmask, with no planner in it.")

    @property
    def sampler(self) -> Unmask:
        """The pipeline's."""
        return cast(Unmask, self.pipeline.sampler)

    @cached_property
    def reward(self) -> Reward:
        """The task's reward, or for open text its fluency."""
        if self.task.is_graded:
            return self.task.rewards
        metric = GenerativePerplexity(self.recipe.fluency_model).to(self.ranks.device)
        return lambda examples, texts: fluency(metric, texts)

    def identities(self, module: type, **more: Any) -> tuple[Identity, Identity]:
        """What decides the answers that a ``module`` stores, and what decides their labels."""
        checkpoint, device_type = self.pipeline.backbone.checkpoint, self.ranks.device.type
        settings = identify(
            backbone=checkpoint.fingerprint,
            dtype=checkpoint.precision(device_type),
            trainer=self.ranks.options.deciding(training=False),
            **more,
            seed=self.pipeline.seed,
            _code_=[module, *checkpoint.on(device_type)["_code_"]],
        )
        return settings, identify(reward=labeller(self.task, self.recipe))

    def claim(self, store: Shards, settings: Identity, reward: Identity, held: ExitStack) -> None:
        """Lock a store until ``held`` closes. If another job is filling it, wait for its work."""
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

    def trial(
        self, name: str, methods: Mapping[str, Unmask], items: Sequence[Item], journal: Journal
    ) -> tuple[dict[str, Array], int]:
        """Each method's ``[N]`` rewards on the items, and the forward passes that all took."""
        pipeline, keys = self.pipeline, [trial_key(*item) for item in items]
        sizes = [(steps, example.size) for example, steps in items]
        stage = Stage(name, journal, keys, items, sizes, pipeline.sequences_at_once)
        stage.run(
            self.ranks, lambda: TrialModule(pipeline.backbone, methods, pipeline.seed, self.reward)
        )
        rows = self.ranks.on_first(lambda: list(journal))
        rewards = {name: np.array([row["rewards"][name] for row in rows]) for name in methods}
        return rewards, sum(row["forwards"] for row in rows)
