"""Stream labelled openings from a rollout store, split by prompt."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast

import torch
from lightning import LightningDataModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from redraft.errors import RedraftError
from redraft.hashing import seed_from
from redraft.planning.recipe import Recipe
from redraft.planning.store import Entry

CACHED_BYTES = 128 << 20


class OpeningBatch(NamedTuple):
    """``hidden`` ``[N, K, D]``, ``positions`` ``[N, K]``; ``labels`` and ``prompts`` ``[N]``."""

    hidden: Tensor
    positions: Tensor
    labels: Tensor
    prompts: Tensor


class RolloutsDataModule(LightningDataModule):
    """An item is one opening, or all of a prompt's where they are compared with each other.

    ``groups`` gives each entry's prompt, so that a repeated one falls on one side of the split.
    """

    trainer: Trainer

    def __init__(
        self, entries: Sequence[Entry], groups: Sequence[str], recipe: Recipe, seed: int
    ) -> None:
        super().__init__()
        self.entries, self.recipe, self.seed = entries, recipe, seed
        names = sorted(set(groups), key=lambda name: seed_from(seed, name))
        if len(names) < 2:
            raise RedraftError("Training a planner needs at least two different training prompts.")
        held_out = set(names[: max(1, int(len(names) * recipe.validation_share))])
        self.validation = [i for i, group in enumerate(groups) if group in held_out]
        self.training = [i for i, group in enumerate(groups) if group not in held_out]
        self.hidden = lru_cache(max(1, CACHED_BYTES // entries[0].hidden().nbytes))(self._read)

    def _read(self, prompt: int) -> Tensor:
        return self.entries[prompt].hidden()

    def collate(self, items: Sequence[tuple[int, slice]]) -> OpeningBatch:
        parts = []
        for prompt, which in items:
            positions, labels = (
                self.entries[prompt].openings[which],
                self.entries[prompt].labels[which],
            )
            parts.append(
                (
                    self.hidden(prompt)[positions],
                    positions,
                    labels,
                    torch.full(labels.shape, prompt),
                )
            )
        return OpeningBatch(*map(torch.cat, zip(*parts, strict=True)))

    def train_dataloader(self) -> DataLoader[Any]:
        size, trainer = self.recipe.batch_size, self.trainer
        if self.recipe.centre:
            items, size = [(i, slice(None)) for i in self.training], size // self.recipe.pool.size
        else:
            counts = {i: len(self.entries[i].labels) for i in self.training}
            items = [(i, slice(j, j + 1)) for i, count in counts.items() for j in range(count)]
        dataset = cast(Dataset[Any], items)
        order = DistributedSampler[Any](
            dataset, trainer.world_size, trainer.global_rank, seed=self.seed
        )
        return DataLoader(
            dataset, max(1, size // trainer.world_size), sampler=order, collate_fn=self.collate
        )

    def val_dataloader(self) -> DataLoader[Any]:
        dataset = cast(Dataset[Any], [(i, slice(None)) for i in self.validation])
        size = max(1, self.recipe.batch_size // self.recipe.pool.size)
        return DataLoader(dataset, size, collate_fn=self.collate)
