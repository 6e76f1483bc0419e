"""A step planner's training: choose a base order, then explore and fit in rounds."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch

from redraft.callbacks.export import ExportBest
from redraft.datamodules.trajectories import TrajectoriesDataModule
from redraft.decoding.unmask import Unmask
from redraft.errors import RedraftError
from redraft.hashing import digest, seed_from
from redraft.lightning_modules.step_planner import StepPlannerModule
from redraft.lightning_modules.trials import ExplorationModule, Item
from redraft.planning.baselines import base_orders
from redraft.planning.observation import state_size
from redraft.planning.planner import Planner
from redraft.planning.recipe import StepRecipe
from redraft.planning.step_network import StepNetwork
from redraft.planning.step_planner import StepPlanner
from redraft.planning.trajectory_store import Explored, TrajectoryStore
from redraft.runs.fitting import fit
from redraft.runs.journal import Journal
from redraft.runs.stage import Stage
from redraft.runs.workbench import Workbench
from redraft.storage import atomically
from redraft.tasks import Example


@dataclass
class Rounds:
    """Every stage stores its result, so a restart repeats none. ``forwards`` counts them all.

    Attributes:
        folder: for each round's planner and validation.
    """

    bench: Workbench
    recipe: StepRecipe
    folder: Path
    logger: Any = False
    forwards: int = 0

    def train(self, examples: Sequence[Example], exported: Path) -> None:
        """Export the round that is best on validation prompts, or else the base order."""
        training, validation = self.split(examples)
        name, planner, baseline = self.base(validation)
        best, score, chosen = replace(planner, network=None), baseline, 0
        explored: list[Explored] = []
        for number in range(1, self.recipe.rounds + 1):
            explored += self.explore(planner, training, number)
            if (fitted := self._fit(planner, explored, number)) is None:
                continue
            planner = fitted
            (reward,) = self._validate(
                {"planner": planner.applied_to(self.bench.sampler)}, validation, number
            ).values()
            if reward >= score:
                best, score, chosen = planner, reward, number
        notes = {
            "base": name,
            "round": chosen,
            "validation_accuracy": score,
            "base_validation_accuracy": baseline,
            "budgets": self._budgets,
            "forwards": self.forwards,
            "problems": sorted({example.problem for example in examples if example.problem}),
        }

        def export() -> None:
            with atomically(exported) as temporary:
                replace(best, training=notes).save(temporary)

        self.bench.ranks.on_first(export)

    def split(self, examples: Sequence[Example]) -> tuple[list[Example], list[Item]]:
        """The examples to explore, shuffled, and the items to validate on."""
        seed = self.bench.pipeline.seed
        names = {e.id: e.problem or e.prompt or e.key for e in examples}
        distinct = sorted(set(names.values()), key=lambda name: seed_from(seed, name))
        if len(distinct) < 2:
            raise RedraftError("Training a planner needs at least two different training prompts.")
        held_out = set(distinct[: max(1, min(self.recipe.validation_prompts, len(distinct) // 4))])
        shuffled = sorted(examples, key=lambda example: seed_from(seed, example.key))
        validation = {names[e.id]: e for e in shuffled if names[e.id] in held_out}
        return [e for e in shuffled if names[e.id] not in held_out], self._with_budgets(
            [*validation.values()]
        )

    def base(self, validation: Sequence[Item]) -> tuple[str, StepPlanner, float]:
        """The best order's name, an untrained planner on top of it, and its validation reward."""
        backbone = self.bench.pipeline.backbone
        orders = base_orders(self.bench.sampler, any(example.infill for example, _ in validation))
        rewards = self._validate(orders, validation, 0)
        name = max(rewards, key=rewards.__getitem__)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.bench.pipeline.seed)
            network = StepNetwork(self.recipe.architecture, state_size(backbone))
        planner = StepPlanner(
            network=network.requires_grad_(False),
            base=orders[name].order,
            threshold=None if self.bench.sampler.threshold else orders[name].threshold,
            steps=self._budgets[-1],
            eos_anneal=cast(float, orders[name].eos_anneal),
            backbone=(backbone.checkpoint.path, backbone.checkpoint.fingerprint),
        )
        return name, planner, rewards[name]

    def explore(
        self, planner: StepPlanner, training: Sequence[Example], number: int
    ) -> list[Explored]:
        """Round ``number``'s trajectories, from a cache that jobs share."""
        bench, recipe, pipeline = self.bench, self.recipe, self.bench.pipeline
        count = min(recipe.prompts, len(training))
        turn = ((number - 1) * count + offset for offset in range(count))
        items = self._with_budgets([training[index % len(training)] for index in turn], number)
        # Before its first fit a network has no say, so jobs that differ in it share the round.
        untrained = not any(cast(StepNetwork, planner.network).score.weight.flatten().tolist())
        settings, reward = bench.identities(
            ExplorationModule,
            sampler=replace(
                planner,
                network=None if untrained else planner.network,
                backbone=("", ""),
                training={},
            ).applied_to(bench.sampler),
            items=digest([(example.fingerprint, steps) for example, steps in items]),
            trajectories=recipe.trajectories,
            round=number,
        )
        store = TrajectoryStore(bench.cache_dir / "trajectories" / digest(settings, reward)[:16])
        sampler, keys = (
            planner.applied_to(bench.sampler),
            [example.fingerprint for example, _ in items],
        )
        with ExitStack() as held:
            bench.ranks.on_first(partial(bench.claim, store, settings, reward, held))
            sizes = [(steps, example.size) for example, steps in items]
            batch_size = max(1, pipeline.sequences_at_once // recipe.trajectories)
            Stage(f"round {number}", store, keys, items, sizes, batch_size).run(
                bench.ranks,
                lambda: ExplorationModule(
                    pipeline.backbone,
                    sampler,
                    pipeline.seed,
                    bench.reward,
                    recipe.trajectories,
                    number,
                ),
            )
        explored = list(map(store.entries().__getitem__, keys))
        self.forwards += sum(prompt.forwards for prompt in explored)
        return explored

    @property
    def _budgets(self) -> list[int]:
        return self.recipe.budgets_around(
            self.bench.sampler.resolved(self.bench.pipeline.backbone).shape[1]
        )

    def _with_budgets(self, examples: Sequence[Example], shift: int = 0) -> list[Item]:
        budgets = self._budgets
        return [(example, budgets[n % len(budgets)]) for n, example in enumerate(examples, shift)]

    def _fit(
        self, planner: StepPlanner, explored: Sequence[Explored], number: int
    ) -> StepPlanner | None:
        """The next planner, or None if there is nothing to learn from yet."""
        ranks, recipe, exported = (
            self.bench.ranks,
            self.recipe,
            self.folder / str(number) / "planner",
        )
        data = TrajectoriesDataModule(
            explored, recipe.batch_size, seed_from(self.bench.pipeline.seed, number)
        )
        if not data.prompts:
            return None
        if not ranks.on_first(exported.exists):
            module, export = (
                StepPlannerModule.continuing(planner, recipe),
                ExportBest(exported, "train/bce"),
            )
            fit(
                ranks,
                module,
                data,
                export,
                logger=self.logger,
                max_epochs=recipe.epochs,
                log_every_n_steps=5,
            )
        return replace(planner, network=cast(StepPlanner, Planner.load(exported)).network)

    def _validate(
        self, methods: dict[str, Unmask], items: Sequence[Item], number: int
    ) -> dict[str, float]:
        journal = Journal(self.folder / f"validation-{number}.jsonl")
        rewards, forwards = self.bench.trial("validating", methods, items, journal)
        means = {name: float(values.mean()) for name, values in rewards.items()}
        self.forwards += forwards
        if self.logger:
            self.logger.log_metrics({"round": number, "val/accuracy": max(means.values())})
        return means
