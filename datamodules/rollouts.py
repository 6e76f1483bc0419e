"""Stream labelled openings from a rollout store, split by prompt."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from redraft.datamodules.sharding import Indices, shuffled_loader
from redraft.errors import RedraftError
from redraft.hashing import seed_from
from redraft.planning.recipe import Recipe
from redraft.planning.store import TrainingSet

CACHED_BYTES = 128 << 20


class OpeningBatch(NamedTuple):
    """``hidden`` ``[N, K, D]``, ``positions`` ``[N, K]``; ``labels`` and ``prompts`` ``[N]``."""

    hidden: Tensor
    positions: Tensor
    labels: Tensor
    prompts: Tensor


class RolloutsDataModule(LightningDataModule):
    """An item is one opening, or all of a prompt's where they are compared with each other.

    Args:
        rollouts: from ``redraft.collect_rollouts``.
        seed: of the split, the order of the batches and the network's first weights.
    """

    def __init__(self, rollouts: TrainingSet, recipe: Recipe | None = None, seed: int = 0) -> None:
        super().__init__()
        self.rollouts, self.recipe, self.seed = rollouts, recipe or Recipe(), seed
        names = sorted(set(rollouts.prompts), key=lambda name: seed_from(seed, name))
        if len(names) < 2:
            raise RedraftError("Training a planner needs at least two different training prompts.")
        held_out = set(names[: max(1, int(len(names) * self.recipe.validation_share))])
        self.validation = [i for i, name in enumerate(rollouts.prompts) if name in held_out]
        self.training = [i for i, name in enumerate(rollouts.prompts) if name not in held_out]
        self._hidden: dict[int, Tensor] = {}

    def collate(self, items: Sequence[tuple[int, slice]]) -> OpeningBatch:
        """The batch of these prompts' chosen openings."""
        parts = []
        for prompt, which in items:
            entry = self.rollouts.entries[prompt]
            hidden = self._hidden[prompt] if prompt in self._hidden else entry.hidden()
            if len(self._hidden) * hidden.nbytes < CACHED_BYTES:
                self._hidden[prompt] = hidden
            positions, labels = entry.openings[which], entry.labels[which]
            parts.append((hidden[positions], positions, labels, torch.full(labels.shape, prompt)))
        return OpeningBatch(*map(torch.cat, zip(*parts, strict=True)))

    def train_dataloader(self) -> DataLoader[Any]:
        size = self.recipe.batch_size
        if self.recipe.centre:
            items, size = [(i, slice(None)) for i in self.training], size // self.recipe.pool.size
        else:
            counts = {i: len(self.rollouts.entries[i].labels) for i in self.training}
            items = [(i, slice(j, j + 1)) for i, count in counts.items() for j in range(count)]
        return shuffled_loader(self, items, size, self.seed, self.collate)

    def val_dataloader(self) -> DataLoader[Any]:
        dataset = cast(Dataset[Any], [(i, slice(None)) for i in self.validation])
        size = max(1, self.recipe.batch_size // self.recipe.pool.size)
        every = Indices(lambda: range(len(self.validation)))
        return DataLoader(dataset, batch_size=size, sampler=every, collate_fn=self.collate)
