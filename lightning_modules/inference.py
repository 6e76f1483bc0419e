"""Denoising, self-correction, rollouts and scoring, as Lightning prediction."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from lightning import LightningModule

from redraft.errors import RedraftError


class InferenceModule(LightningModule):
    """Applies ``work`` to each batch, with no collective, so that ranks never wait for each other.

    ``work`` loads its frozen model itself, on first use. That keeps the model out of the module,
    where DDP would broadcast it, and a rank with nothing to do loads nothing.
    """

    def __init__(self, work: Callable[[Sequence[Any]], Any]) -> None:
        super().__init__()
        self.work = work
        self.fits: int | None = None

    def predict_step(self, batch: Sequence[Any]) -> list[Any]:
        """The results of a batch, in parts that are halved for good whenever memory runs out."""
        results = []
        while batch:
            part = batch[: self.fits]
            try:
                results.append(self.work(part))
                batch = batch[len(part) :]
            except torch.OutOfMemoryError as error:
                if len(part) == 1:
                    raise RedraftError(
                        "The GPU ran out of memory on a single example. Lower batch_size, "
                        "sampler.length or the size of the planner's pool."
                    ) from error
                self.fits = len(part) // 2
        return results

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch  # Examples are text, with nothing to move.
