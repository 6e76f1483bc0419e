"""Store each predicted batch at once, so that a crash costs one batch a rank at most."""

from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import BasePredictionWriter


class RecordWriter(BasePredictionWriter):
    """Gives every batch of results to ``store.append``. A ``Journal`` is such a store."""

    def __init__(self, store: Any) -> None:
        super().__init__(write_interval="batch")
        self.store = store

    def write_on_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, prediction: Any, *_: Any, **__: Any
    ) -> None:
        self.store.append(prediction)
