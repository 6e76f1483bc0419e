"""``--plan``: the forward passes, disk and hours that a job would take. It writes nothing."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import torch

from redraft.backbones import Backbone
from redraft.decoding.blocks import BlockSampler
from redraft.decoding.correct import Corrector
from redraft.decoding.correction import Correction
from redraft.decoding.frame import room
from redraft.decoding.infill import gap_count, longest_gap
from redraft.decoding.review import Reviewer
from redraft.decoding.sampler import Sampler
from redraft.decoding.unmask import Unmask
from redraft.decoding.windows import cut
from redraft.jobs.parts import Parts
from redraft.metrics import SelfAccuracy, SelfPerplexity
from redraft.pipeline import Pipeline
from redraft.planning.baselines import base_orders, heuristics
from redraft.planning.network import PlannerNetwork
from redraft.planning.observation import FEATURES, state_size
from redraft.planning.opening_planner import OpeningPlanner
from redraft.planning.recipe import Recipe, StepRecipe
from redraft.report.cost import Cost, show_cost
from redraft.studies.setting import Setting, by_draft
from redraft.tasks import Example


class Plan:
    """Adds up a job's stages. All counts are upper bounds, for a job that starts from nothing."""

    def __init__(self, parts: Parts, examples: Sequence[Example]) -> None:
        self.parts, self.examples, self.costs = parts, examples, list[Cost]()
        self.device = torch.device(parts.options.trainer.device_type)

    @property
    def backbone(self) -> Backbone:
        """On this machine's device."""
        return self.parts.backbone(self.device)

    def with_decoding(self, settings: Sequence[Setting] = ()) -> Self:
        """With the decoding and scoring of a study's settings, or else of the job's own."""
        parts = self.parts
        own_scorers = [scorer for scorer in parts.scorers if scorer.cls.needs_backbone]
        if not (
            settings
            or parts.corrector
            or own_scorers
            or any(e.draft is None for e in self.examples)
        ):
            return self
        settings = settings or [Setting("", parts.sampler, parts.corrector, 0)]
        forwards = 0
        for group in by_draft(settings):
            rounds: dict[Corrector, int] = {}
            for corrector in (setting.corrector for setting in group):
                if isinstance(corrector, Corrector):
                    shared = replace(corrector, steps=0)
                    rounds[shared] = max(rounds.get(shared, 0), corrector.steps)
                elif corrector:
                    forwards += self._editing(group[0].sampler, corrector)
            passes = sum(
                n * corrector.round_cost(self.backbone.noise) for corrector, n in rounds.items()
            )
            forwards += self._denoising(group[0].sampler, self.examples) + passes * self._windows
        name = f"decoding, {len(settings):,} settings" if len(settings) > 1 else "decoding"
        self.costs.append(Cost(name, forwards, len(settings) * len(self.examples) * self._timed[1]))
        versions = len(by_draft(settings)) + sum(
            setting.corrector is not None for setting in settings
        )
        for scorer in own_scorers:
            metric = scorer.build(self.backbone)
            passes = len(metric.times) if isinstance(metric, SelfPerplexity) else 0
            passes += Reviewer().round_cost(self.backbone.noise) * isinstance(metric, SelfAccuracy)
            self.costs += [Cost(scorer.name, passes * versions * self._windows, 0)] * bool(passes)
        return self

    def with_training(self, training: Sequence[Example]) -> Self:
        """With one planner's rollouts."""
        recipe, sampler = self.parts.recipe, cast(Unmask, self.parts.sampler)
        length, steps = sampler.resolved(self.backbone).shape
        if isinstance(recipe, StepRecipe):
            budgets, gaps = recipe.budgets_around(steps), longest_gap(training, length)
            mean = sum(min(budget, gaps) for budget in budgets) / len(budgets)
            held_out = min(recipe.validation_prompts, len(training) // 4)
            trials = len(base_orders(sampler, any(e.infill for e in training))) + recipe.rounds
            prompts = recipe.rounds * min(recipe.prompts, len(training) - held_out)
            decisions = prompts * recipe.trajectories * (mean - 1)
            size = decisions * gaps * (2 * (state_size(self.backbone) + FEATURES) + 25)
            self.costs.append(Cost("validation", round(held_out * trials * mean), 0))
            self.costs.append(Cost("trajectories", round(prompts + decisions), round(size)))
        elif isinstance(recipe, Recipe):
            later = self._denoising(sampler, training) - len(training)
            states = self.backbone.hidden(torch.zeros(1, 1, dtype=torch.long, device=self.device))
            size = len(training) * length * states.nbytes
            self.costs.append(Cost("rollouts", len(training) + recipe.pool.size * later, size))
        return self

    def stand_in(self, training: Sequence[Example], *_: Any) -> OpeningPlanner:
        """Counts the training of a study's planner, and gives an empty one in its place."""
        recipe = cast(Recipe, self.with_training(training).parts.recipe)
        network = PlannerNetwork(recipe.architecture, 1, 1)
        return OpeningPlanner(network=network, pool=recipe.inference_pool, backbone=("", ""))

    def with_test(self) -> Self:
        """With a trained planner's test."""
        recipe, sampler = self.parts.recipe, cast(Unmask, self.parts.sampler)
        length, steps = sampler.resolved(self.backbone).shape
        gaps, infills = longest_gap(self.examples, length), any(e.infill for e in self.examples)
        methods = len(heuristics(sampler, gaps, self.backbone.noise, infills)) + 2
        smaller = recipe.budgets_around(steps) if isinstance(recipe, StepRecipe) else ()
        budgets = {steps, *(budget for budget in smaller if budget < steps)}
        forwards = methods * sum(
            self._denoising(replace(sampler, steps=n), self.examples) for n in budgets
        )
        arms = recipe.candidates + 3 if isinstance(recipe, Recipe) else 1
        forwards += arms * self._denoising(sampler, self.examples)
        self.costs.append(Cost("test", forwards, len(self.examples) * self._timed[1]))
        return self

    def show(self) -> None:
        """Print it."""
        seconds = self._timed[0] if self.costs else 0.0
        show_cost(self.costs, seconds, self.device, self.parts.options.trainer.wanted_ranks)

    def _denoising(self, sampler: Sampler, examples: Sequence[Example]) -> int:
        length, steps = sampler.resolved(self.backbone).shape
        gaps = (gap_count(e.infill or [None], length) for e in examples if e.draft is None)
        return sum(min(steps, count) if isinstance(sampler, Unmask) else steps for count in gaps)

    @cached_property
    def _windows(self) -> int:
        """The windows in which all the texts are read."""
        sizes = (len(self.backbone.codec.encode(e.draft)) if e.draft else 1 for e in self.examples)
        return sum(len(list(cut(size, room(self.backbone, 0)))) for size in sizes)

    @cached_property
    def _sample(self) -> list[Example]:
        """One batch from all over the examples, with long drafts cut short."""
        size = self.parts.batch_size
        spread = self.examples[:: max(1, len(self.examples) // size)][:size]
        return [
            replace(example, draft=example.draft and example.draft[:2000]) for example in spread
        ]

    def _editing(self, sampler: Sampler, editor: Correction) -> int:
        """An editor's forwards depend on the texts, so they are scaled up from the sample's."""

        def size(examples: Sequence[Example]) -> int:
            return sum(len(example.draft or "") + 1 for example in examples)

        pipeline = Pipeline(self.backbone, sampler, editor, 0, self.parts.batch_size)
        drafts = pipeline.draft(self._sample)
        mended = pipeline.revise(self._sample, drafts, editor)[editor.steps]
        spent = sum(record.forwards for record in mended) - sum(d.forwards for d in drafts)
        return spent * size(self.examples) // size(self._sample)

    @cached_property
    def _timed(self) -> tuple[float, int]:
        """The seconds of a forward pass, and the bytes of a record, in a few steps of one batch."""
        parts, backbone, batch = self.parts, self.backbone, self._sample
        sampler = parts.sampler.resolved(backbone)
        if isinstance(sampler, BlockSampler) and sampler.fewest_steps > 3:
            sampler = replace(sampler, length=3 * sampler.grid)
        sampler = replace(sampler, steps=min(sampler.shape[1], 3))
        reads = parts.corrector or Corrector()
        corrector = (
            replace(reads, steps=1) if parts.corrector or batch[0].draft is not None else None
        )
        pipeline = Pipeline(backbone, sampler, corrector, 0, parts.batch_size)
        pipeline.decode(batch[:1])  # To warm up.
        start = time.perf_counter()
        records = pipeline.decode(batch)
        seconds = (time.perf_counter() - start) / max(1, sum(record.forwards for record in records))
        return seconds, sum(len(json.dumps(record.to_row())) for record in records) // len(records)
