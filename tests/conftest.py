import gc
import os
import sys

os.environ.update(WANDB_MODE="offline", WANDB_SILENT="true", WANDB_ERROR_REPORTING="false")
os.environ.update(TRANSFORMERS_VERBOSITY="error", HF_HUB_DISABLE_PROGRESS_BARS="1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from support import GOLDEN, ROBERTA, forget_local_modules, run

from redraft import load_backbone


def pytest_collection_finish():
    # As the command does. Each job collects garbage, and would search all that was imported.
    gc.freeze()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    # A cached compilation would hide an edit that is made within the same second.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    forget_local_modules()


@pytest.fixture(scope="session")
def mini():
    return load_backbone("mini")


@pytest.fixture(scope="session")
def roberta():
    return load_backbone(ROBERTA)


@pytest.fixture(scope="session")
def golden():
    return {name: load_backbone(GOLDEN / name) for name in ("gidd", "llada", "dream")}


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A finished training run on the bundled backbone, without annealing."""
    root = tmp_path_factory.mktemp("trained")
    options = (
        "planner=opening sampler.eos_anneal=1 sampler.steps=8 task.limit=100 task.train_limit=200"
    )
    return run("train", f"{options} cache_dir={root}/cache run_dir={root}/run logger=csv")
