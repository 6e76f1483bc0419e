"""What a planner's training data costs, in forward passes and in memory."""

import json
import multiprocessing
import resource
import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import mean

import torch
from lightning import Trainer

from benchmarks.features import Row
from benchmarks.timing import command
from redraft.datamodules.rollouts import RolloutsDataModule
from redraft.lightning_modules.planner import PlannerModule
from redraft.planning.rollouts import Rollout
from redraft.planning.store import RolloutStore, TrainingSet

RECIPES = {
    "opening": "planner=opening",
    "opening, 32 openings": "planner=opening planner.pool.size=32 planner.give_up_after=null",
}
# The size of GSM8K's training set, at LLaDA's width and the paper's window.
PROMPTS, LENGTH, WIDTH = 7473, 256, 4096


def savings(root: Path) -> Iterator[Row]:
    for number, (name, options) in enumerate(RECIPES.items()):
        accuracies, forwards = [], []
        for seed in range(3):
            folder = root / f"savings-{number}-{seed}"
            command(
                f"train {options} seed={seed} task.limit=1000 task.train_limit=1000 logger=none "
                f"run_dir={folder}"
            )
            accuracies.append(
                json.loads((folder / "metrics.json").read_text())["test/planner"]["value"]
            )
            training = json.loads((folder / "planner" / "planner.json").read_text())["training"]
            forwards.append(training["forwards"] / training["prompts"])
        yield {
            "work": name,
            "forwards a prompt": mean(forwards),
            "accuracy": mean(accuracies),
            "by seed": accuracies,
        }


def _train(store: RolloutStore) -> float:
    entries = store.entries()
    data = RolloutsDataModule(TrainingSet(list(entries.values()), list(entries), ("", ""), {}))
    module = PlannerModule.for_data(data)
    Trainer(accelerator="cpu", max_epochs=1, barebones=True).fit(module, datamodule=data)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def memory(root: Path) -> Iterator[Row]:
    """One epoch over a 16 GB store of random states, in a process of its own."""
    store, hidden = RolloutStore(root / "store"), torch.randn(16, LENGTH, WIDTH).bfloat16()
    store.describe({}, {})
    try:
        for first in range(0, PROMPTS, 16):
            names = [str(index) for index in range(first, min(first + 16, PROMPTS))]
            openings, labels = torch.randint(LENGTH, (16, 16, 8)), torch.rand(16, 16).round()
            parts = zip(names, hidden, openings, labels.tolist(), strict=False)
            store.append([Rollout(n, n, LENGTH, h, o, [], y, 1) for n, h, o, y in parts])
        size = sum(path.stat().st_size for path in store.path.iterdir()) / 1e9
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            yield {
                "work": "planner training",
                "store, GB": size,
                "peak, MB": process.submit(_train, store).result(),
            }
    finally:
        shutil.rmtree(store.path)
