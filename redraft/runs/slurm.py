"""Map a SLURM job onto ranks. Lightning's own SLURM support is switched off.

That support takes a batch script for srun, refuses one GPU a task, and on SIGUSR1 pickles a
checkpoint that later Trainers load. Here, each task of an srun is a node of its own.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from lightning.fabric.plugins.environments import SLURMEnvironment

# srun sets them, and a batch script has none.
_STEP = ("SLURM_STEP_ID", "SLURM_STEPID", "SLURM_STEP_NUM_TASKS")


def _number(*names: str) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), 1)


def tasks() -> int:
    """How many copies of this command srun has started. A terminal from ``srun --pty`` is one."""
    in_step = any(name in os.environ for name in _STEP) and "SLURM_PTY_PORT" not in os.environ
    return _number("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS") if in_step else 1


def nodes() -> int:
    """The machines that they run on."""
    return _number("SLURM_STEP_NUM_NODES", "SLURM_NNODES", "SLURM_JOB_NUM_NODES")


def shares_nodes() -> bool:
    """Whether tasks run beside each other, and so get one device each."""
    return tasks() > nodes()


def place_on_node() -> int:
    """This task's number among those of its node."""
    return int(os.environ.get("SLURM_LOCALID", 0)) if tasks() > 1 else 0


def take_over() -> None:
    """Tell Lightning where this task belongs, as if it had been started by hand."""
    if "SLURM_NTASKS" not in os.environ and tasks() == 1:
        return
    os.environ["SLURM_JOB_NAME"] = "interactive"  # Lightning's own switch.
    if tasks() > 1 and "LOCAL_WORLD_SIZE" not in os.environ:
        os.environ["NODE_RANK"] = os.environ["SLURM_PROCID"]
        hosts = os.environ.get("SLURM_STEP_NODELIST") or os.environ.get(
            "SLURM_NODELIST", "127.0.0.1"
        )
        os.environ.setdefault("MASTER_ADDR", SLURMEnvironment.resolve_root_node_address(hosts))
        job_and_step = _number("SLURM_JOB_ID") * 7 + _number(*_STEP[:2])
        os.environ.setdefault("MASTER_PORT", str(15000 + job_and_step % 10000))


@contextmanager
def restored() -> Iterator[None]:
    """Give the job its name back afterwards, for a user's own Trainers."""
    name = os.environ.get("SLURM_JOB_NAME")
    try:
        yield
    finally:
        os.environ.pop("SLURM_JOB_NAME", None)
        os.environ.update({"SLURM_JOB_NAME": name} if name else {})
