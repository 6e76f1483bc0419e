"""What the modules that only predict have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from lightning import LightningModule

from redraft.errors import RedraftError


class PredictionModule(LightningModule, ABC):
    """Predicts with no collective, so that ranks never wait for each other.

    Its frozen model is no submodule, where DDP would broadcast it and a precision would cast it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.largest_batch: int | None = None

    @abstractmethod
    def predict(self, batch: Sequence[Any]) -> list[Any]:
        """The results of a batch."""

    def predict_step(self, batch: Sequence[Any]) -> list[Any]:
        """``predict``, in parts that are halved for good whenever memory runs out."""
        results, default = [], torch.get_default_dtype()
        while batch:
            part = batch[: self.largest_batch]
            try:
                torch.set_default_dtype(torch.float32)  # A precision such as bf16-true changes it.
                results += self.predict(part)
                batch = batch[len(part) :]
            except torch.OutOfMemoryError as error:
                if len(part) == 1:
                    raise RedraftError(
                        "The GPU ran out of memory on a single example. Lower batch_size, "
                        "sampler.length or the size of the planner's pool."
                    ) from error
                self.largest_batch = len(part) // 2
            finally:
                torch.set_default_dtype(default)
        return results

    def transfer_batch_to_device(self, batch: Any, *_: Any, **__: Any) -> Any:
        return batch  # Examples are text, with nothing to move.
