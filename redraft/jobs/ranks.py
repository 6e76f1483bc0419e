"""The processes of a job, and the Lightning Trainers that they run together."""

import logging
import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, TypeVar

import torch
from lightning import Callback, Fabric, LightningDataModule, LightningModule, Trainer
from lightning.fabric.strategies import DDPStrategy as FabricDDP
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import DDPStrategy
from pydantic import PositiveInt

from redraft.callbacks.checkpoint import SafetensorsCheckpoints
from redraft.callbacks.progress import Progress
from redraft.callbacks.signals import ExitOnSigterm
from redraft.callbacks.writer import RecordWriter
from redraft.datamodules.prompts import PromptsDataModule
from redraft.errors import RedraftError
from redraft.lightning_modules.inference import InferenceModule
from redraft.settings import settings

T = TypeVar("T")
# A rank that is done waits for the slowest. Dead ranks are the watchdog's business.
PATIENCE = timedelta(days=14)


@settings
class Hardware:
    """The options of the ``trainer`` group."""

    accelerator: Literal["auto", "cpu", "cuda", "gpu"]
    devices: PositiveInt | Literal["auto", -1] | list[int]
    num_nodes: PositiveInt

    @property
    def device_type(self) -> str:
        # Apple's GPUs are passed over, since sampling needs float64.
        found = "cuda" if torch.cuda.is_available() else "cpu"
        if self.accelerator in ("cuda", "gpu") and found == "cpu":
            raise RedraftError("trainer.accelerator asks for a GPU, and PyTorch finds none.")
        return "cpu" if self.accelerator == "cpu" else found


class Ranks:
    """Starts the other ranks once; every stage of the job then reuses them."""

    def __init__(self, hardware: Hardware) -> None:
        for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
            logging.getLogger(name).setLevel(logging.ERROR)
        devices = hardware.devices
        if "LOCAL_WORLD_SIZE" in os.environ and not isinstance(devices, list):  # From torchrun.
            devices = int(os.environ["LOCAL_WORLD_SIZE"])
        elif devices in ("auto", -1):
            devices = torch.cuda.device_count() if hardware.device_type == "cuda" else 1
        nodes = int(os.environ.get("GROUP_WORLD_SIZE", hardware.num_nodes))
        self._layout: dict[str, Any] = {
            "accelerator": hardware.device_type,
            "devices": devices,
            "num_nodes": nodes,
        }
        self._many = nodes > 1 or (len(devices) > 1 if isinstance(devices, list) else devices != 1)
        try:
            self.fabric = Fabric(
                **self._layout, strategy=FabricDDP(timeout=PATIENCE) if self._many else "auto"
            )
        except Exception as error:  # Lightning rejects a layout with several unrelated types.
            raise RedraftError(f"trainer: {error}") from error
        self.fabric.launch()
        self.rank, self.count, self.device = (
            self.fabric.global_rank,
            self.fabric.world_size,
            self.fabric.device,
        )

    def on_first(self, action: Callable[[], T]) -> T:
        """Run ``action`` on rank 0 once all have come this far, and give all ranks its result."""
        self.fabric.barrier()
        return self.fabric.broadcast(action() if self.rank == 0 else None)  # type: ignore[return-value]

    def _trainer(self, label: str, callbacks: list[Callback], **options: Any) -> Trainer:
        return Trainer(
            **self._layout,
            strategy=DDPStrategy(timeout=PATIENCE) if self._many else "auto",
            callbacks=[Progress(label), ExitOnSigterm(), *callbacks],
            use_distributed_sampler=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            **options,
        )

    def predict(
        self,
        label: str,
        work: Callable[[Sequence[Any]], T],
        items: Sequence[Any],
        store: Callable[[T], None],
        batch_size: int,
    ) -> None:
        """Share ``items`` among the ranks, each of which stores the ``work`` of its batches."""
        if items:
            trainer = self._trainer(
                label, [RecordWriter(store)], logger=False, enable_checkpointing=False
            )
            data = PromptsDataModule(items, batch_size, self.rank, self.count)
            trainer.predict(InferenceModule(work), datamodule=data, return_predictions=False)

    def fit(
        self,
        module: LightningModule,
        data: LightningDataModule,
        export: Callback,
        folder: Path,
        **options: Any,
    ) -> None:
        """Train, going on from the last epoch's checkpoint in ``folder`` if there is one."""
        saver = ModelCheckpoint(
            folder, "checkpoint", save_on_train_epoch_end=True, enable_version_counter=False
        )
        saver.FILE_EXTENSION = ".safetensors"
        checkpoint = folder / "checkpoint.safetensors"
        plugins = [SafetensorsCheckpoints()]
        trainer = self._trainer(
            "training", [export, saver], plugins=plugins, num_sanity_val_steps=0, **options
        )
        trainer.fit(
            module,
            datamodule=data,
            ckpt_path=checkpoint if self.on_first(checkpoint.exists) else None,
        )
        self.on_first(lambda: checkpoint.unlink(missing_ok=True))
