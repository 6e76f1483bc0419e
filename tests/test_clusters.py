"""SLURM's variables, as sbatch and srun set them, and locks that stay on one node."""

import os
import subprocess
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from support import command, free_port, run, samples, shell

from redraft import RedraftError
from redraft.runs import slurm, watchdog
from redraft.runs.options import TrainerOptions

BATCH = {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "job", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}


def sbatch(tasks):
    return BATCH | {"SLURM_NTASKS": str(tasks), "SLURM_NNODES": "1", "SLURM_NODELIST": "127.0.0.1"}


def srun(tasks, nodes, rank):
    step = {"STEP_ID": 0, "STEP_NUM_TASKS": tasks, "STEP_NUM_NODES": nodes, "PROCID": rank}
    step["LOCALID"] = rank % (tasks // nodes)
    return sbatch(tasks) | {f"SLURM_{name}": str(value) for name, value in step.items()}


@pytest.fixture(autouse=True)
def own_environment():
    with patch.dict(os.environ):
        yield


def layout(monkeypatch, environment, gpus, devices, num_nodes=1):
    os.environ.update(environment)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    slurm.take_over()
    found = TrainerOptions.of({"accelerator": "auto", "devices": devices, "num_nodes": num_nodes})
    return found.layout["devices"], found.layout["num_nodes"], os.environ.get("NODE_RANK")


@pytest.mark.parametrize(
    ("environment", "gpus", "asked", "expected"),
    [
        (sbatch(1), 4, ["auto"], (4, 1, None)),
        (srun(1, 1, 0), 4, ["auto"], (4, 1, None)),
        (sbatch(8), 1, [1], (1, 1, None)),
        (srun(16, 2, 11), 8, [8, 2], ([3], 16, "11")),
        (srun(16, 2, 11), 1, ["auto"], ([0], 16, "11")),  # --gpus-per-task=1
        (srun(2, 2, 1), 8, ["auto"], (8, 2, "1")),
        (srun(4, 1, 0) | {"SLURM_PTY_PORT": "1"}, 4, [1], (1, 1, None)),
    ],
)
def test_each_gpu_gets_one_rank(monkeypatch, environment, gpus, asked, expected):
    assert layout(monkeypatch, environment, gpus, *asked) == expected


@pytest.mark.parametrize(
    ("environment", "asked", "message"),
    [
        (sbatch(2), [8, 2], "nodes that nothing starts"),
        (srun(16, 2, 0), [4], "srun has started 8 ranks on each of 2 node"),
        ({"LOCAL_WORLD_SIZE": "2"}, [4], "torchrun has started 2 ranks"),
    ],
)
def test_counts_that_the_launcher_contradicts_are_refused(monkeypatch, environment, asked, message):
    with pytest.raises(RedraftError, match=message):
        layout(monkeypatch, environment, 8, *asked)


def test_two_ranks_run_with_srun_and_without():
    options, port = "task.limit=5 metrics=none", {"MASTER_PORT": str(free_port())}
    arguments = command("evaluate", f"{options} run_dir=srun")
    with subprocess.Popen(arguments, env=os.environ | port | srun(2, 1, 1)) as second:
        started = shell(arguments, env=os.environ | port | srun(2, 1, 0))
    batch = sbatch(2) | {"SLURM_NTASKS_PER_NODE": "2"}
    alone = shell(command("evaluate", f"{options} trainer=cpu_ddp"), env=os.environ | batch)
    assert second.returncode == 0 and samples(Path("srun")) == samples(Path("run"))
    assert all(
        done.stdout.startswith("Evaluating on cpu, float32, 2 ranks") for done in (started, alone)
    )


def test_lightnings_slurm_checkpoint_is_never_loaded():
    os.environ.update(sbatch(1))
    Path("hpc_ckpt_1.ckpt").write_text("not a checkpoint")
    assert samples(run("train", "task.limit=9 planner.epochs=1"))


def test_ranks_whose_locks_are_not_shared_live_by_their_time_stamps(monkeypatch):
    monkeypatch.setattr(watchdog.fcntl, "flock", lambda *_: None)
    monkeypatch.setattr(watchdog, "_BEAT_SECONDS", -1)
    first, second = dogs = [watchdog.Watchdog(Path("run"), rank, 2, True) for rank in (0, 1)]
    for step in ("lock", "meet"):
        for dog in dogs:
            getattr(dog, step)()
    assert first.casualty() is None and second.casualty() is None
    monkeypatch.setattr(watchdog, "SILENT_SECONDS", -1)
    assert "rank 1 stopped: it was killed" in first.casualty()
    second.leave("its disk is full.")
    assert "rank 1 stopped: its disk is full" in first.casualty()
