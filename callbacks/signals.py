"""Let SIGTERM end the process."""

import signal
import threading
from typing import Any

from lightning import Callback


class ExitOnSigterm(Callback):
    """Lightning traps it, and its prediction loop never looks. Finished work is on disk."""

    def on_predict_start(self, *_: Any, **__: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    on_train_start = on_predict_start
