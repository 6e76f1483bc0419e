"""Write the best epoch as a folder that Redraft loads, when training ends."""

from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor

from redraft.errors import RedraftError
from redraft.storage import atomically

_DIVERGED = "Training diverged: its loss or its weights are NaN. Lower the learning rate."


class ExportBest(ModelCheckpoint):
    """Keeps the checkpoint with the best ``monitor`` beside ``folder``, and exports it there.

    Of equally good epochs the last wins. With no validation, the final weights do.
    """

    def __init__(self, folder: str | Path, monitor: str, mode: str = "min") -> None:
        self.folder = Path(folder)
        super().__init__(
            self.folder.parent,
            f"best-{self.folder.name}",
            monitor,
            mode=mode,
            save_on_train_epoch_end=False,
            enable_version_counter=False,
        )

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.folder.exists() and any(self.folder.iterdir()):
            raise RedraftError(f"{self.folder} is not empty. Export to another folder.")

    def on_train_batch_end(self, trainer: Trainer, *arguments: Any, **named: Any) -> None:
        # Lightning validates before it stops on request, but not where max_steps cuts an epoch.
        trainer.should_stop |= trainer.global_step == trainer.max_steps
        super().on_train_batch_end(trainer, *arguments, **named)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Weights can be finite, and still so large that every output overflows.
        losses = (trainer.callback_metrics.get(name) for name in ("val/bce", "val/elbo"))
        if not all(loss is None or loss.isfinite() for loss in losses):
            raise RedraftError(_DIVERGED)
        super().on_validation_end(trainer, pl_module)

    def check_monitor_top_k(self, trainer: Trainer, current: Tensor | None = None) -> bool:
        better = super().check_monitor_top_k(trainer, current)
        tied = current is not None and bool(current == self.best_model_score)
        return trainer.strategy.reduce_boolean_decision(better or tied)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # The base class forgets the best epoch if the folder has moved since.
        path, score = self.format_checkpoint_name({}), state_dict["best_model_score"]
        if score is not None and Path(path).exists():
            self.best_model_path = self.kth_best_model_path = path
            self.best_model_score, self.best_k_models = score, {path: score}

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            best: Any = type(pl_module)(**pl_module.hparams)
            weights, score = pl_module.state_dict(), None
            if self.best_model_score is not None:
                saved = trainer.strategy.checkpoint_io.load_checkpoint(self.best_model_path)
                weights, score = saved["state_dict"], float(self.best_model_score)
            best.load_state_dict(weights)
            if not all(weight.isfinite().all() for weight in weights.values()):
                raise RedraftError(_DIVERGED)
            with atomically(self.folder) as temporary:
                best.export(temporary, score)
        trainer.strategy.barrier()
