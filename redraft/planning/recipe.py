"""How a planner's training data is collected, and how it is learned."""

from dataclasses import field
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from redraft.planning.network import Architecture
from redraft.planning.openings import Pool
from redraft.settings import BatchSize, Size, settings


@settings
class Recipe:
    """The options of the ``planner`` group. The defaults are those of ``planner=default``.

    Attributes:
        path: a trained planner to use.
        pool: the openings that are rolled out for each training prompt.
        give_up_after: roll out no more of a prompt whose first so many labels are equal.
        candidates: the size of the pool at inference.
        batch_size: openings in a step, over all ranks.
        centre: learn only how a prompt's openings differ, and not how hard the prompt is.
        fluency_model: labels the answers of a task that has no reward.
    """

    path: Path | None = None
    pool: Pool = field(default_factory=Pool)
    give_up_after: PositiveInt | None = 8
    candidates: Size = 32
    architecture: Architecture = field(default_factory=Architecture)
    lr: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.01
    batch_size: BatchSize = 256
    epochs: PositiveInt = 10
    centre: bool = True
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.15
    fluency_model: str = "openai-community/gpt2-large"

    @property
    def inference_pool(self) -> Pool:
        """The pool that the trained planner chooses from."""
        return Pool(kind=self.pool.kind, size=self.candidates)


def centre(scores: Tensor, labels: Tensor, prompts: Tensor) -> Tensor:
    """``[N]`` scores, moved so that each prompt's mean is the log odds of its mean label."""
    same = (prompts[:, None] == prompts).to(scores.dtype)
    counts = same.sum(1)
    return scores - same @ scores / counts + torch.logit((same @ labels + 0.5) / (counts + 1))
