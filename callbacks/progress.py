"""One progress bar a stage, on standard error."""

import sys
from typing import Any

from lightning import Callback, Trainer
from tqdm import tqdm

_LAYOUT = (
    "{desc:<16} {percentage:3.0f}%|{bar:24}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}{postfix}]"
)


class Progress(Callback):
    """Counts the first rank's batches. In a log file it writes a line every half minute."""

    def __init__(self, label: str) -> None:
        self.label = label

    def _open(self, trainer: Trainer, total: float, done: int = 0) -> None:
        pause = 0.2 if sys.stderr.isatty() else 30
        self.bar = tqdm(
            desc=self.label,
            total=total,
            initial=done,
            bar_format=_LAYOUT,
            mininterval=pause,
            maxinterval=max(pause, 10),
            delay=0 if sys.stderr.isatty() else 1e-9,
            disable=not trainer.is_global_zero,
        )

    def on_predict_start(self, trainer: Trainer, *_: Any) -> None:
        self._open(trainer, sum(trainer.num_predict_batches))

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        total = trainer.max_steps if trainer.max_steps > 0 else trainer.estimated_stepping_batches
        self._open(trainer, total, trainer.global_step)

    def on_predict_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    on_train_batch_end = on_predict_batch_end

    def on_train_epoch_end(self, trainer: Trainer, *_: Any) -> None:
        self.bar.set_postfix(trainer.progress_bar_metrics, refresh=False)

    def on_predict_end(self, *_: Any) -> None:
        if not self.bar.disable:
            self.bar.delay = 0
        self.bar.close()

    on_train_end = on_predict_end

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()
