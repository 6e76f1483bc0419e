"""A sampler that Lightning leaves as it is."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset, DistributedSampler


def rank_and_size(data: LightningDataModule) -> tuple[int, int]:
    """This process's rank and the number of ranks; 0 and 1 outside a Trainer."""
    return (data.trainer.global_rank, data.trainer.world_size) if data.trainer else (0, 1)


class Indices(DistributedSampler[int]):
    """Yields ``indices()``, which is asked anew for each epoch.

    Lightning would shard any other kind of sampler itself, which pads the shards with repeats in
    training and validation, and fails on an empty one in prediction.
    """

    def __init__(self, indices: Callable[[], Sequence[int]]) -> None:
        self.indices, self.num_replicas = indices, 1

    def __len__(self) -> int:
        return len(self.indices())

    def __iter__(self) -> Iterator[int]:
        # A generator, since a resumed Trainer makes the iterator before it restores its progress.
        yield from self.indices()


def shuffled_loader(
    data: LightningDataModule,
    items: Sequence[Any],
    batch_size: int,
    seed: int,
    collate: Callable[[Any], Any],
) -> DataLoader[Any]:
    """Batches in a new order each epoch. The ranks share ``batch_size``."""
    dataset, (rank, ranks) = cast(Dataset[Any], items), rank_and_size(data)
    shuffler = DistributedSampler[Any](dataset, ranks, rank, seed=seed)

    def shuffled() -> list[int]:
        # The epoch that Lightning gives a sampler is one too high after a resume by steps.
        shuffler.set_epoch(data.trainer.current_epoch if data.trainer else 0)
        return list(shuffler)

    size = max(1, batch_size // ranks)
    return DataLoader(dataset, batch_size=size, sampler=Indices(shuffled), collate_fn=collate)
