"""Lightning's progress bar, with one line for each stage that takes a while, on standard error."""

import sys
import time
from typing import Any

from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.callbacks.progress.tqdm_progress import Tqdm

_LAYOUT = (
    "{desc:<14}{percentage:3.0f}%|{bar:20}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}{postfix}]"
)


class _Bar(Tqdm):
    """Lightning redraws after every batch. A log file gets a line every half minute instead."""

    def __init__(self, label: str, disable: bool) -> None:
        self.label, self.opened, self.drawn = label, time.time(), time.time()
        super().__init__(desc=label, bar_format=_LAYOUT, file=sys.stderr, delay=1, disable=disable)

    def set_description(self, desc: str, *_: Any) -> None:
        self.desc = f"{self.label}, {desc.lower()} " if desc.startswith("Epoch") else self.label

    def refresh(self, *_: Any, **__: Any) -> None:
        if time.time() - self.drawn > (0.2 if sys.stderr.isatty() else 30):
            self.drawn, self.delay = time.time(), 0
            super().refresh()

    def close(self) -> None:
        self.leave = time.time() - self.opened > 1
        self.delay = 0 if self.leave or self.drawn > self.opened + 0.1 else 1
        super().close()


class Progress(TQDMProgressBar):
    """Counts the first rank's batches under the stage's name."""

    def __init__(self, label: str) -> None:
        super().__init__()
        self.label = label

    def init_train_tqdm(self) -> Tqdm:
        return _Bar(self.label, self.is_disabled)

    init_predict_tqdm = init_train_tqdm

    def init_validation_tqdm(self) -> Tqdm:
        return Tqdm(disable=True)

    init_sanity_tqdm = init_validation_tqdm

    def get_metrics(self, *arguments: Any, **named: Any) -> dict[str, Any]:
        return {k: v for k, v in super().get_metrics(*arguments, **named).items() if k != "v_num"}
