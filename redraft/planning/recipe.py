"""How a planner's training data is collected, and how it is learned."""

from dataclasses import field
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from redraft.planning.network import Architecture
from redraft.planning.openings import Pool
from redraft.planning.step_network import StepArchitecture
from redraft.settings import BatchSize, Size, Steps, settings


@settings
class Learning:
    """What the recipes of the ``planner`` group share.

    Attributes:
        path: a trained planner to use, of any kind.
        fluency_model: labels the answers of a task that has no reward.
    """

    path: Path | None = None
    weight_decay: NonNegativeFloat = 0.01
    fluency_model: str = "openai-community/gpt2-large"


@settings
class StepRecipe(Learning):
    """``planner=default``: a planner for every step, in ``rounds`` of collecting and fitting.

    Attributes:
        prompts, trajectories: how many a round explores, and how often each.
        budgets: the numbers of steps to train at. None is 0.6, 0.8 and 1 times the sampler's.
        validation_prompts: choose the base order and the round to export. At most a quarter of all.
        batch_size, epochs: prompts in a step over all ranks, and passes in each round.
    """

    rounds: Annotated[int, Field(ge=1, le=100)] = 6
    prompts: BatchSize = 136
    trajectories: Annotated[int, Field(ge=2, le=256)] = 8
    budgets: Annotated[list[Steps], Field(min_length=1)] | None = field(default=None, hash=False)
    validation_prompts: BatchSize = 96
    architecture: StepArchitecture = field(default_factory=StepArchitecture)
    lr: PositiveFloat = 3e-3
    batch_size: BatchSize = 16
    epochs: PositiveInt = 4

    def budgets_around(self, steps: int) -> list[int]:
        """The budgets for a sampler of so many steps."""
        return sorted(set(self.budgets or (max(2, round(steps * x)) for x in (0.6, 0.8, 1))))


@settings
class Recipe(Learning):
    """``planner=opening``: a planner for the first step.

    Attributes:
        pool: the openings that are rolled out for each training prompt.
        give_up_after: roll out no more of a prompt whose first so many labels are equal.
        candidates: the size of the pool at inference.
        batch_size: openings in a step, over all ranks.
        centre: learn only how a prompt's openings differ, and not how hard the prompt is.
    """

    pool: Pool = field(default_factory=Pool)
    give_up_after: PositiveInt | None = 8
    candidates: Size = 32
    architecture: Architecture = field(default_factory=Architecture)
    lr: PositiveFloat = 1e-3
    batch_size: BatchSize = 256
    epochs: PositiveInt = 10
    centre: bool = True
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.15

    @property
    def inference_pool(self) -> Pool:
        """The pool that the trained planner chooses from."""
        return Pool(kind=self.pool.kind, size=self.candidates)


def centre(scores: Tensor, labels: Tensor, prompts: Tensor) -> Tensor:
    """``[N]`` scores, moved so that each prompt's mean is the log odds of its mean label."""
    same = (prompts[:, None] == prompts).to(scores.dtype)
    counts = same.sum(1)
    return scores - same @ scores / counts + torch.logit((same @ labels + 0.5) / (counts + 1))
