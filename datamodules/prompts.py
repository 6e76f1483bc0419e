"""Share unfinished work among ranks, with no padding: each item is done exactly once."""

from collections.abc import Sequence
from typing import Any, cast

from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset


class PromptsDataModule(LightningDataModule):
    """Lightning's own sampler would stop at a rank that gets nothing, so this one shards itself."""

    def __init__(self, items: Sequence[Any], batch_size: int, rank: int, world_size: int) -> None:
        super().__init__()
        self.shard, self.batch_size = items[rank::world_size], batch_size
        self.allow_zero_length_dataloader_with_multiple_devices = True

    def predict_dataloader(self) -> DataLoader[Any]:
        return DataLoader(
            cast(Dataset[Any], self.shard), batch_size=self.batch_size, collate_fn=list
        )
