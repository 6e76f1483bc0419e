"""Store each predicted batch at once, so that a crash costs one batch a rank at most."""

from collections.abc import Callable
from typing import Any

from lightning import Callback, LightningModule, Trainer


class RecordWriter(Callback):
    def __init__(self, store: Callable[[Any], None]) -> None:
        self.store = store

    def on_predict_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        for part in outputs:
            self.store(part)
