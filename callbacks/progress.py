"""One progress bar a stage, on standard error."""

import sys
from typing import Any

from lightning import Callback, Trainer
from tqdm import tqdm

_LAYOUT = (
    "{desc:<14}{percentage:3.0f}%|{bar:20}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}{postfix}]"
)
_WORTH_A_LINE = 1.0


class Progress(Callback):
    """Counts the first rank's batches. A log file gets an update every half minute."""

    def __init__(self, label: str) -> None:
        self.label, self.bar = label, tqdm(disable=True)

    def _open(self, trainer: Trainer, total: float, done: int = 0) -> None:
        live = sys.stderr.isatty()
        self.bar = tqdm(
            desc=self.label,
            total=total,
            initial=done,
            bar_format=_LAYOUT,
            mininterval=0.2 if live else 30,
            maxinterval=60,
            delay=0 if live else _WORTH_A_LINE,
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

    def on_predict_end(self, *_: Any, **__: Any) -> None:
        if not self.bar.disable and self.bar.format_dict["elapsed"] > _WORTH_A_LINE:
            self.bar.delay = 0
        else:
            self.bar.leave = False
        self.bar.close()

    on_train_end = on_exception = on_predict_end
