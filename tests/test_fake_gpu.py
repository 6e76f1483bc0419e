import sys
from pathlib import Path

import pytest
import torch
from fake_gpu import FakeGpu
from support import GOLDEN, MINILM, ROOT, shell

DISTILGPT2 = "distilbert/distilgpt2"


def test_a_stray_cpu_tensor_fails():
    with FakeGpu():
        ones = torch.ones(2, device="cuda")
        assert (ones[torch.tensor([0])] * torch.tensor(2)).is_cuda and ones.cpu().is_cpu
        for stray in (lambda: ones + torch.ones(2), lambda: torch.ones(2)[ones.long()], ones.numpy):
            with pytest.raises((RuntimeError, TypeError), match="cuda:0"):
                stray()


def test_the_commands_keep_their_tensors_on_the_gpu():
    Path("notes.txt").write_text("It was a fine fine day \u2019.\nBread Senate milk.\n")
    Path("grid.yaml").write_text("correction.selector: [confidence, nll_dynamic]")
    few = "task.limit=3 metrics.self_ppl.points=1 correction.steps=2"
    small = f"{few} sampler.length=8 sampler.steps=4 backbone.dtype=float32"
    scorers = f"metrics.gen_ppl.model={DISTILGPT2} metrics.similarity.model={MINILM}"
    jobs = [
        "train task.limit=3 task.train_limit=16 planner.rounds=1 run_dir=trained",
        "train planner=opening task.limit=4 planner.epochs=1",
        f"evaluate {few} backbone=mini_sudoku sampler.steps=3 sampler.revise=remask",
        "study study=frontier task.limit=2 study.budgets=[4]",
        "train experiment=backbone model.steps=2 model.layers=1 batch_size=4",
        f"evaluate {few} planner=default planner.path=trained sampler.temperature=1",
        f"evaluate {small} backbone.path={GOLDEN}/gidd task=text sampler=ancestral",
        f"evaluate {small} backbone.path={GOLDEN}/llada sampler.cache=dual sampler.threshold=0.5",
        f"evaluate {small} backbone.path={GOLDEN}/dream sampler.order=entropy",
        f"evaluate {small} backbone.path={GOLDEN}/sdar sampler.temperature=1 sampler.top_p=0.9",
        f"evaluate {small} backbone.path={GOLDEN}/gidd_large sampler=adaptive",
        f"evaluate {small} backbone.path={GOLDEN}/llada sampler=wino",
        f"evaluate {small} backbone.path={GOLDEN}/llada2 backbone.dtype=int8",
        f"evaluate {few} experiment=repair task.path=notes.txt metrics=text {scorers}",
        f"study {few} study.path=grid.yaml",
        "study study=main_table task.limit=3 study.budgets=[4] trainer.max_epochs=1",
    ]
    done = shell([sys.executable, ROOT / "tests" / "fake_gpu.py", *jobs])
    assert "Training a planner on cuda (a fake), float32, 1 rank: " in done.stdout
