"""The options that every run has. Their defaults are in ``configs/``."""

import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import torch
from lightning import Trainer
from pydantic import Field, NonNegativeInt, PositiveInt

from redraft.errors import RedraftError, no_such_option
from redraft.plugins import targets
from redraft.runs import slurm
from redraft.settings import BatchSize, checked, settings

# Trainer options that would break a stage, and what to use for their purpose.
_REFUSED = {
    "barebones": "trainer.enable_progress_bar=false and logger=none",
    "default_root_dir": "run_dir",
    "enable_checkpointing": "trainer.callbacks for more checkpoints; resuming needs ours",
    "fast_dev_run": "task.limit",
    "limit_predict_batches": "task.limit",
    "logger": "logger=wandb, logger=csv or logger=none",
}
# Trainer options that change what is shown or how fast it goes, and no result.
_NEUTRAL = (
    "enable_progress_bar",
    "enable_model_summary",
    "log_every_n_steps",
    "profiler",
    "strategy",
)


@settings
class TrainerOptions:
    """The ``trainer`` group: the hardware, and ``more`` options for every Lightning Trainer."""

    accelerator: Literal["auto", "cpu", "cuda", "gpu"]
    devices: Annotated[int, Field(ge=1, le=256)] | Literal["auto", -1] | list[int]
    num_nodes: PositiveInt
    more: dict[str, Any]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """From the Trainer's own names."""
        more = dict(options)
        hardware = {name: more.pop(name) for name in ("accelerator", "devices", "num_nodes")}
        for name in more.keys() & _REFUSED.keys():
            raise RedraftError(f"trainer.{name} cannot be set. Use {_REFUSED[name]}.")
        known = [f"trainer.{name}" for name in inspect.signature(Trainer).parameters]
        for name in {f"trainer.{name}" for name in more} - set(known):
            raise no_such_option(name, known)
        with checked("trainer"):
            return cls(**hardware, more=more)

    @property
    def device_type(self) -> str:
        """``cpu`` or ``cuda``. Apple's GPUs are passed over, since sampling needs float64."""
        found = "cuda" if torch.cuda.is_available() else "cpu"
        if self.accelerator in ("cuda", "gpu") and found == "cpu":
            raise RedraftError("trainer.accelerator asks for a GPU, and PyTorch finds none.")
        return "cpu" if self.accelerator == "cpu" else found

    @property
    def layout(self) -> dict[str, Any]:
        """The hardware as Lightning takes it, with the counts of torchrun or srun if it has one."""
        gpus = torch.cuda.device_count() if self.device_type == "cuda" else 0
        devices = (gpus or 1) if self.devices in ("auto", -1) else self.devices
        nodes = self.num_nodes
        if "LOCAL_WORLD_SIZE" in os.environ:
            nodes, started = (int(os.environ.get(f"{n}_WORLD_SIZE", 1)) for n in ("GROUP", "LOCAL"))
            self._check_launcher("torchrun", started, nodes)
            devices = devices if isinstance(devices, list) else started
        elif slurm.shares_nodes():
            nodes, place = slurm.tasks(), slurm.place_on_node()
            self._check_launcher("srun", -(-nodes // slurm.nodes()), slurm.nodes())
            listed = devices if isinstance(devices, list) else range(gpus)
            devices = [listed[place % len(listed)]] if gpus else 1
        elif slurm.tasks() > 1:
            self._check_launcher("srun", None, nodes := slurm.tasks())
        elif nodes > 1 and not os.environ.keys() & {
            "NODE_RANK",
            "GROUP_RANK",
            "OMPI_COMM_WORLD_RANK",
        }:
            raise RedraftError(
                f"trainer.num_nodes={nodes} would wait for nodes that nothing starts. Use srun or "
                "torchrun, or start each with its NODE_RANK."
            )
        return {"accelerator": self.device_type, "devices": devices, "num_nodes": nodes}

    @property
    def wanted_ranks(self) -> int:
        """The ranks that the options ask for, whether or not this machine has them."""
        every = max(1, torch.cuda.device_count() * (self.device_type == "cuda"))
        devices = len(self.devices) if isinstance(self.devices, list) else self.devices
        return (every if devices in ("auto", -1) else int(devices)) * self.num_nodes

    def _check_launcher(self, launcher: str, devices: int | None, nodes: int) -> None:
        """A count above the default of 1 must be the launcher's own."""
        asked = len(self.devices) if isinstance(self.devices, list) else self.devices
        if (devices and asked not in (1, "auto", -1, devices)) or self.num_nodes not in (1, nodes):
            raise RedraftError(
                f"{launcher} has started {f'{devices} ranks on each of ' * bool(devices)}{nodes} "
                f"node(s), unlike trainer.devices={self.devices} and "
                f"trainer.num_nodes={self.num_nodes}. Leave those out."
            )

    def deciding(self, training: bool) -> dict[str, Any] | None:
        """The options that can change a result, for ``identify``: in decoding, only autocast."""
        if not training:
            precision = str(self.more.get("precision"))
            return {"precision": precision} if precision.endswith(("mixed", "16")) else None
        deciding = {name: value for name, value in self.more.items() if name not in _NEUTRAL}
        code = [path.rpartition(".")[0] for path in targets(deciding)]
        return deciding | {"_code_": code} if deciding else None


@settings
class Tracking:
    """The ``logger`` group. ``samples`` texts go to a W&B table."""

    kind: Literal["wandb", "csv", "none"]
    project: str | None = None
    entity: str | None = None
    name: str | None = None
    samples: NonNegativeInt | None = None


@settings
class Options:
    """Where a run goes, where it runs, and where it logs."""

    seed: Annotated[int, Field(ge=0, le=2**62)]
    batch_size: BatchSize | None
    run_dir: Path | None
    cache_dir: Path
    trainer: TrainerOptions
    logger: Tracking

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        """From a composed config."""
        options = {name: config[name] for name in cls.__annotations__}
        options["cache_dir"] = options["cache_dir"] and os.path.expanduser(options["cache_dir"])
        options["trainer"] = TrainerOptions.of(config["trainer"])
        with checked():
            return cls(**options)
