"""The rollout stage: label openings for the training prompts, into a cache that jobs share."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

import torch
from filelock import FileLock, Timeout

from redraft import hub
from redraft.decoding.unmask import Unmask
from redraft.errors import RedraftError
from redraft.hashing import digest
from redraft.jobs.decoding import longest_first
from redraft.jobs.job import Job
from redraft.jobs.parts import Parts
from redraft.metrics import GenerativePerplexity
from redraft.metrics.fluency import fluency
from redraft.pipeline import Pipeline
from redraft.planning.recipe import Recipe
from redraft.planning.rollouts import Explorer, Rollouts
from redraft.planning.store import Entry, RolloutStore
from redraft.plugins import with_versions
from redraft.tasks import Example

# Raise it when the same settings would draw other openings or decode them differently.
ROLLOUTS_VERSION = 1


class Collector:
    """Rolls out prompts with one sampler and seed, and labels the answers."""

    def __init__(self, job: Job, parts: Parts, sampler: Unmask, seed: int) -> None:
        if parts.recipe is None:
            raise RedraftError(
                "There is no planner to train. Give planner=default or planner=paper."
            )
        self.job, self.parts, self.sampler, self.seed = job, parts, sampler, seed
        self.recipe: Recipe = parts.recipe
        self.fluency = None
        if not parts.task.is_graded:
            self.fluency = GenerativePerplexity(self.recipe.fluency_model).to(job.ranks.device)

    def reward(self, examples: Sequence[Example], texts: Sequence[str]) -> list[float]:
        if self.fluency is None:
            return self.parts.task.rewards(examples, texts)
        return fluency(self.fluency, texts)

    def pipeline(self) -> Pipeline:
        return Pipeline(self.parts.backbone.on(self.job), self.sampler, seed=self.seed)

    def explore(self, examples: Sequence[Example]) -> Explorer:
        pipeline = self.pipeline()
        return Explorer(
            self.sampler.resolved(pipeline.backbone),
            pipeline.frame(examples),
            examples,
            self.reward,
        )

    def _label_settings(self) -> dict[str, Any]:
        """All that can change a label, besides the example itself."""
        backbone = self.parts.backbone
        return {
            "version": ROLLOUTS_VERSION,
            "backbone": backbone.fingerprint,
            "dtype": backbone.precision(self.job.ranks.device.type),
            "sampler": with_versions("sampler", asdict(self.sampler)),
            "pool": asdict(self.recipe.pool),
            "give_up_after": self.recipe.give_up_after,
            "reward": self.parts.task.grader_version
            if self.fluency is None
            else hub.revision(self.fluency.model),
            "seed": self.seed,
        }

    def collect(self, examples: Sequence[Example]) -> list[Entry]:
        """The examples' entries. If another job is collecting, wait and reuse its work."""
        job, recipe, settings = self.job, self.recipe, self._label_settings()
        store = RolloutStore(
            job.options.cache_dir.expanduser() / "rollouts" / digest(settings)[:16]
        )
        lock = FileLock(store.path / "lock")

        @torch.inference_mode()
        def work(indices: Sequence[int]) -> Rollouts:
            return self.explore([examples[index] for index in indices]).collect(
                recipe.pool, recipe.give_up_after
            )

        with ExitStack() as held:

            def unfinished() -> list[int]:
                store.path.mkdir(parents=True, exist_ok=True)
                try:
                    held.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    job.say(
                        f"Waiting for another job, which is collecting rollouts in {store.path}."
                    )
                    held.enter_context(lock.acquire())
                store.create(settings)
                stored = store.entries()
                return longest_first(
                    examples, (i for i, e in enumerate(examples) if e.fingerprint not in stored)
                )

            items = job.ranks.on_first(unfinished)
            if len(items) < len(examples):
                job.say(
                    f"Reusing the cached rollouts of {len(examples) - len(items):,} prompts in "
                    f"{store.path}."
                )
            at_once = min(recipe.give_up_after or recipe.pool.size, recipe.pool.size)
            job.ranks.predict(
                "rollouts",
                work,
                items,
                store.append,
                max(1, self.parts.backbone.batch_size(job) // at_once),
            )
            job.ranks.fabric.barrier()
        stored = store.entries()
        if any(example.fingerprint not in stored for example in examples):
            raise RedraftError(
                f"Rollouts are missing from {store.path}. Do all ranks share cache_dir?"
            )
        return [stored[example.fingerprint] for example in examples]
