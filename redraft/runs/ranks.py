"""The processes of a job, and the Lightning Trainers that they run together."""

import logging
import sys
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from lightning import Callback, Fabric, Trainer
from lightning.fabric.strategies import DDPStrategy as FabricDDP
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.strategies import DDPStrategy

from redraft.callbacks.progress import Progress
from redraft.callbacks.signals import ExitOnSigterm
from redraft.errors import RedraftError
from redraft.plugins import nested
from redraft.runs import slurm
from redraft.runs.options import TrainerOptions

T = TypeVar("T")
# A rank that is done waits for the slowest. Dead ranks are the watchdog's business.
PATIENCE = timedelta(days=14)
_QUIET: dict[str, Any] = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
}


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


class Ranks:
    """Starts the other ranks once; every stage of the job then reuses them."""

    def __init__(self, options: TrainerOptions) -> None:
        slurm.take_over()
        # Each of a job's many Trainers would introduce itself.
        for library in ("lightning", "lightning.pytorch", "lightning.fabric"):
            logging.getLogger(library).setLevel(logging.ERROR)
        self.options, layout = options, options.layout
        count = len(layout["devices"]) if isinstance(layout["devices"], list) else layout["devices"]
        self._many = count * layout["num_nodes"] > 1
        try:
            # A first Trainer finds a wrong value before anything is launched or written.
            strategy = self.trainer("", []).strategy if options.more else None
            self.fabric = Fabric(
                **layout, strategy=FabricDDP(timeout=PATIENCE) if self._many else "auto"
            )
        except Exception as error:  # Lightning rejects an option with several unrelated types.
            raise RedraftError(f"trainer: {error}") from error
        if getattr(strategy, "_start_method", "popen") != "popen":
            raise RedraftError("trainer.strategy cannot spawn or fork: all stages share the ranks.")
        self.fabric.launch()
        self.rank, self.count = self.fabric.global_rank, self.fabric.world_size
        self.device = self.fabric.device
        self.leads_node = self.fabric.local_rank == 0 and slurm.place_on_node() == 0

    def on_first(self, action: Callable[[], T]) -> T:
        """Run ``action`` on rank 0 once all have come this far, and give all ranks its result."""
        self.fabric.barrier()
        return self.fabric.broadcast(action() if self.rank == 0 else None)  # type: ignore[return-value]

    def say(self, message: str) -> None:
        """Print once, on standard error."""
        if self.rank == 0:
            print(message, file=sys.stderr)

    def trainer(self, label: str, callbacks: list[Callback], **defaults: Any) -> Trainer:
        """A Trainer for one stage. The user's options go over the stage's, and callbacks add up."""
        given = {name: nested(f"trainer.{name}", v) for name, v in self.options.more.items()}
        if given.keys() & {"max_epochs", "max_steps"}:
            defaults |= {"max_epochs": None, "max_steps": -1}
        options = _QUIET | defaults | given
        callbacks = [ExitOnSigterm(), *callbacks, *_listed(given.get("callbacks"))]
        if not options["enable_checkpointing"]:  # A user's checkpoints are for training stages.
            callbacks = [callback for callback in callbacks if not isinstance(callback, Checkpoint)]
        has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
        if options.get("enable_progress_bar", True) and not has_bar:
            callbacks.append(Progress(label))
        options["callbacks"] = callbacks
        options["plugins"] = _listed(defaults.get("plugins")) + _listed(given.get("plugins"))
        if self._many and options.get("strategy", "auto") in ("auto", "ddp"):
            options["strategy"] = DDPStrategy(timeout=PATIENCE)
        return Trainer(**self.options.layout, **options)
