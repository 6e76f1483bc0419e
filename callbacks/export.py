"""Write the weights of the best epoch, when training ends."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer

from redraft.storage import atomically


class ExportBest(Callback):
    """Keeps the weights with the best ``metric``; of equally good epochs, the last.

    Args:
        save: gets a folder for the module's weights, which becomes ``folder``, and their score.
        sign: 1 if more is better, and -1 if less is.
    """

    def __init__(
        self, folder: Path, save: Callable[[Path, float], None], metric: str, sign: int
    ) -> None:
        self.folder, self.save, self.metric, self.sign = folder, save, metric, sign
        self.best: dict[str, Any] = {}

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        score = self.sign * float(trainer.callback_metrics[self.metric])
        if not self.best or score >= self.best["score"]:
            weights = {name: value.cpu().clone() for name, value in pl_module.state_dict().items()}
            self.best = {"score": score, "weights": weights}

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        pl_module.load_state_dict(self.best["weights"])
        if trainer.is_global_zero:
            with atomically(self.folder) as temporary:
                temporary.mkdir()
                self.save(temporary, self.sign * self.best["score"])

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict
