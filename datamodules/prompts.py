"""Share examples among ranks with no padding, so that each is done exactly once."""

from collections.abc import Sequence
from typing import Any, cast

from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from redraft.datamodules.sharding import Indices, rank_and_size
from redraft.tasks.chat import is_chat
from redraft.tasks.example import examples_of


class PromptsDataModule(LightningDataModule):
    """Batches of examples, in their order. Of R ranks, rank r gets examples r, r + R, and so on.

    Args:
        examples: from ``Task.examples``, or plain prompts or chats. A stage may pass its own items.
        batch_size: for each rank.
    """

    def __init__(self, examples: Sequence[Any], batch_size: int = 16) -> None:
        super().__init__()
        are_prompts = len(examples) > 0 and (isinstance(examples[0], str) or is_chat(examples[0]))
        self.examples = examples_of(examples, are_drafts=False) if are_prompts else examples
        self.batch_size, self.shard = batch_size, range(len(self.examples))
        self.allow_zero_length_dataloader_with_multiple_devices = True

    def setup(self, stage: str) -> None:
        rank, size = rank_and_size(self)
        self.shard = range(rank, len(self.examples), size)

    def predict_dataloader(self) -> DataLoader[Any]:
        examples, shard = cast(Dataset[Any], self.examples), Indices(lambda: self.shard)
        return DataLoader(examples, batch_size=self.batch_size, sampler=shard, collate_fn=list)
