"""A sampler that Lightning leaves as it is."""

from collections.abc import Callable, Iterator, Sequence

from lightning import LightningDataModule
from torch.utils.data import DistributedSampler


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
