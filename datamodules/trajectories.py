"""Stream a step planner's stored decisions, a prompt's together."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader

from redraft.datamodules.sharding import shuffled_loader
from redraft.planning.trajectories import Decisions
from redraft.planning.trajectory_store import Explored

CACHED_BYTES = 128 << 20


class TrajectoryBatch(NamedTuple):
    """``labels`` and ``prompts`` are ``[N]``, for the trajectories that the decisions number."""

    decisions: Decisions
    labels: Tensor
    prompts: Tensor


class TrajectoriesDataModule(LightningDataModule):
    """An item is all the trajectories of a prompt whose rewards differ.

    A label is a reward, stretched so that a prompt's worst is 0 and its best 1.

    Args:
        batch_size: prompts in a step, over all ranks.
    """

    def __init__(self, explored: Sequence[Explored], batch_size: int = 16, seed: int = 0) -> None:
        super().__init__()
        self.prompts = [prompt for prompt in explored if prompt.teaches]
        self.batch_size, self.seed = batch_size, seed
        self._cached: dict[int, Decisions] = {}

    def collate(self, numbers: Sequence[int]) -> TrajectoryBatch:
        """The batch of these prompts."""
        rewards = torch.tensor(
            [self.prompts[number].rewards for number in numbers], dtype=torch.float64
        )
        low, high = rewards.aminmax(dim=1, keepdim=True)
        count, parts = rewards.shape[1], []
        for row, number in enumerate(numbers):
            decisions = self._cached.get(number) or self.prompts[number].decisions()
            if len(self._cached) * decisions.seen.hidden.nbytes < CACHED_BYTES:
                self._cached[number] = decisions
            parts.append(decisions._replace(trajectory=decisions.trajectory + row * count))
        labels = ((rewards - low) / (high - low)).float().flatten()
        return TrajectoryBatch(Decisions.joined(parts), labels, torch.arange(len(labels)) // count)

    def train_dataloader(self) -> DataLoader[Any]:
        return shuffled_loader(
            self, range(len(self.prompts)), self.batch_size, self.seed, self.collate
        )
