"""A step planner's exploration, and trials of samplers against each other, as prediction.

An item is an example with its budget of steps.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from redraft.backbones import Backbone
from redraft.decoding.drafting import drafts_of
from redraft.decoding.unmask import Unmask
from redraft.lightning_modules.prediction import PredictionModule
from redraft.pipeline import Pipeline
from redraft.planning.rollouts import Reward, distinct_rewards
from redraft.planning.trajectories import Trajectories, explore
from redraft.records import Record
from redraft.tasks import Example

Item = tuple[Example, int]


def _groups(
    backbone: Backbone, sampler: Unmask, batch: Sequence[Item]
) -> Iterator[tuple[Unmask, list[Example]]]:
    """The examples that can share a state, with the sampler at their budget."""
    for steps, items in groupby(batch, key=lambda item: item[1]):
        examples = [example for example, _ in items]
        for resolved, group in replace(sampler, steps=steps).groups(backbone, examples):
            yield resolved, [examples[index] for index in group]


def trial_key(example: Example, steps: int) -> str:
    """The id of an item's row."""
    return f"{example.id} at {steps}"


class ExplorationModule(PredictionModule):
    """Gives ``count`` trajectories of each item, under a sampler whose order is a step planner."""

    def __init__(
        self, backbone: Backbone, sampler: Unmask, seed: int, reward: Reward, count: int, label: int
    ) -> None:
        super().__init__()
        self.backbone, self.sampler = backbone, sampler
        self.arguments = seed, reward, count, label

    def predict(self, batch: Sequence[Item]) -> list[Trajectories]:
        found = []
        for sampler, examples in _groups(self.backbone, self.sampler, batch):
            found += explore(self.backbone, sampler, examples, *self.arguments)
        return found


class TrialModule(PredictionModule):
    """Gives each item's ``rewards`` under all the named methods, and the ``forwards`` they took."""

    def __init__(
        self, backbone: Backbone, methods: Mapping[str, Unmask], seed: int, reward: Reward
    ) -> None:
        super().__init__()
        self.backbone, self.methods, self.seed, self.reward = backbone, methods, seed, reward

    def predict(self, batch: Sequence[Item]) -> list[dict[str, Any]]:
        rows: dict[str, dict[str, Any]] = {}
        tried = []
        for name, method in self.methods.items():
            for sampler, examples in _groups(self.backbone, method, batch):
                records = drafts_of(self.backbone, sampler, examples, self.seed, len(examples))
                for example, record in zip(examples, records, strict=True):
                    key = trial_key(example, sampler.shape[1])
                    row = rows.setdefault(key, {"id": key, "rewards": {}, "forwards": 0})
                    row["forwards"] += record.forwards
                    tried.append((row, name, example, record.text))
        _, _, examples, texts = map(list, zip(*tried, strict=True))
        for (row, name, *_), reward in zip(
            tried, distinct_rewards(self.reward, examples, texts), strict=True
        ):
            row["rewards"][name] = reward
        return list(rows.values())


class AnswerModule(PredictionModule):
    """Gives each example's record, with the reward that a planner is trained on."""

    def __init__(self, pipeline: Pipeline, reward: Reward) -> None:
        super().__init__()
        self.pipeline, self.reward = pipeline, reward

    def predict(self, batch: Sequence[Example]) -> list[Record]:
        records = self.pipeline.draft(batch)
        rewards = zip(records, self.reward(batch, [record.text for record in records]), strict=True)
        return [replace(record, draft_reward=x, reward=x) for record, x in rewards]
