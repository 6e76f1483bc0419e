"""A planner's training data and its test, as Lightning prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

from redraft.decoding.unmask import Unmask
from redraft.lightning_modules.prediction import PredictionModule
from redraft.pipeline import Pipeline
from redraft.planning.opening_planner import OpeningPlanner
from redraft.planning.recipe import Recipe
from redraft.planning.rollouts import Explorer, Reward, Rollout, question_of
from redraft.records import Record
from redraft.tasks import Example


def _explore(pipeline: Pipeline, batch: Sequence[Example], reward: Reward) -> Explorer:
    return Explorer(pipeline.backbone, cast(Unmask, pipeline.sampler), batch, pipeline.seed, reward)


class RolloutModule(PredictionModule):
    """Labels the recipe's pool of openings for each example. ``known`` answers are not decoded."""

    def __init__(
        self, pipeline: Pipeline, recipe: Recipe, reward: Reward, known: Mapping[str, list[str]]
    ) -> None:
        super().__init__()
        self.pipeline, self.recipe, self.reward, self.known = pipeline, recipe, reward, known

    def predict(self, batch: Sequence[Example]) -> list[Rollout]:
        known = [self.known.get(question_of(example), []) for example in batch]
        explorer = _explore(self.pipeline, batch, self.reward)
        return explorer.collect(self.recipe.pool, self.recipe.give_up_after, known)


class PlannerTestModule(PredictionModule):
    """Gives the planner's record for each example, with the rewards of its baselines."""

    def __init__(self, pipeline: Pipeline, planner: OpeningPlanner, reward: Reward) -> None:
        super().__init__()
        self.pipeline, self.planner, self.reward = pipeline, planner, reward

    def predict(self, batch: Sequence[Example]) -> list[Record]:
        sampler = replace(cast(Unmask, self.pipeline.sampler), opener=self.planner)
        records = replace(self.pipeline, sampler=sampler).draft(batch)
        rewards = self.reward(batch, [record.text for record in records])
        arms = _explore(self.pipeline, batch, self.reward).baselines(self.planner.pool, rewards)
        results = zip(records, rewards, arms, strict=True)
        return [replace(record, draft_reward=x, reward=x, arms=a) for record, x, a in results]
