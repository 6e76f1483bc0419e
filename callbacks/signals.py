"""Let SIGTERM end the process."""

import signal
import threading
from typing import Any

from lightning import Callback


class ExitOnSigterm(Callback):
    """Lightning traps the signal, and its prediction loop never looks. All work so far is stored."""

    def on_predict_start(self, *_: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    on_train_start = on_predict_start
