"""Fit a module so that a restart goes on from its last epoch."""

from functools import partial
from pathlib import Path
from typing import Any

from lightning import LightningDataModule, LightningModule
from lightning.pytorch.callbacks import ModelCheckpoint

from redraft.callbacks.checkpoint import SUFFIX, SafetensorsCheckpoints
from redraft.callbacks.export import ExportBest
from redraft.runs.ranks import Ranks


def fit(
    ranks: Ranks,
    module: LightningModule,
    data: LightningDataModule,
    export: ExportBest,
    **options: Any,
) -> None:
    """Train until ``export`` has its folder, from the last epoch's checkpoint beside it."""
    folder = export.folder.parent
    saver = ModelCheckpoint(
        folder, "checkpoint", save_on_train_epoch_end=True, enable_version_counter=False
    )
    saver.FILE_EXTENSION = export.FILE_EXTENSION = SUFFIX
    options |= {"plugins": [SafetensorsCheckpoints()], "enable_checkpointing": True}
    trainer = ranks.trainer("training", [export, saver], **options)
    last = folder / f"checkpoint{SUFFIX}"
    trainer.fit(module, datamodule=data, ckpt_path=last if ranks.on_first(last.exists) else None)
    for path in (last, Path(export.format_checkpoint_name({}))):
        ranks.on_first(partial(path.unlink, missing_ok=True))
