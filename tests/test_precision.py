"""int8 stays near float32, and the coarse head never changes a correction."""

import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import GOLDEN, ROBERTA, ROOT, run, shell, values
from torch import nn

from redraft import Pipeline, load_backbone
from redraft.backbones import Checkpoint
from redraft.backbones.coarse_head import CoarseHead
from redraft.backbones.cpu import HAS_ONEDNN
from redraft.backbones.int8 import Int8Linear
from redraft.backbones.precision import MIXED, place
from redraft.decoding import correct
from redraft.decoding.correct import Corrector

pytestmark = pytest.mark.skipif(not HAS_ONEDNN, reason="int8 needs an x86 CPU")
CPU = torch.device("cpu")
FAMILIES = "gidd llada dream qwen3_mdlm qwen3_bd3lm sdar llada2 mdlm gidd_large"


def error(found, exact):
    return float((found - exact).norm() / exact.norm())


@pytest.mark.parametrize("on_cpu", [True, False], ids=["oneDNN", "the kernel of a GPU"])
@pytest.mark.parametrize("shape", [(0, 64), (1, 64), (3, 40, 96), (5, 7)])
def test_a_layer_is_within_two_percent(shape, on_cpu):
    torch.manual_seed(0)
    layer, inputs = nn.Linear(shape[-1], 75).requires_grad_(False), torch.randn(shape)
    inputs[..., 2] *= 30
    with patch.object(torch.Tensor, "is_cpu", on_cpu):
        found = Int8Linear(layer.weight, layer.bias, CPU)(inputs)
    assert found.shape == layer(inputs).shape and not error(found, layer(inputs)) > 0.02


def test_sums_do_not_overflow_without_vnni():
    code = """import torch
from redraft.backbones.int8 import Int8Linear, largest_weight
weight = torch.eye(16).repeat(16, 16)
found = Int8Linear(weight, None, weight.device)(weight)
assert largest_weight() == 63 and (found - weight @ weight.T).abs().max() < 0.01"""
    shell([sys.executable, "-c", code], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})


@pytest.mark.parametrize("name", FAMILIES.split())
def test_every_family_runs_with_no_float_layer_left(name):
    exact, coarse = (load_backbone(GOLDEN / name, dtype=dtype) for dtype in ("float32", "int8"))
    modules = [*coarse.network.modules(), coarse.head]
    assert not any(isinstance(module, nn.Linear) for module in modules)
    assert all(weight.ndim < 3 for weight in coarse.network.parameters())
    tokens = torch.arange(40, 88).view(2, 24)
    logits = [backbone.logits(backbone.hidden(tokens)) for backbone in (coarse, exact)]
    errors = (logits[0] - logits[1]).norm(dim=-1) / logits[1].norm(dim=-1)
    assert 0 < errors.median() < 0.15


def test_trained_models_keep_their_answers():
    options = "task.limit=200 sampler.steps=8 correction=none metrics=basic metrics.self_ppl=null"
    exact, coarse = (
        values(run("evaluate", f"{options} backbone.dtype={dtype} run_dir={dtype}"))
        for dtype in ("float32", "int8")
    )
    assert coarse["final/accuracy"] == pytest.approx(exact["final/accuracy"], abs=0.04)
    roberta = Pipeline.from_pretrained(ROBERTA, dtype="int8")
    assert (
        roberta.correct("I put the the book on teh table.")[0].text
        == "I put the book on the table."
    )


def test_gidd_is_autocast_on_a_gpu_that_has_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(Checkpoint, "is_miniature", False)
    for generation, precision in ((8, MIXED), (7, "float32")):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda n=generation: (n, 0))
        assert Checkpoint(path=str(GOLDEN / "gidd")).precision("cuda") == precision
    backbone, tokens = load_backbone(GOLDEN / "gidd"), torch.arange(40, 56)[None]
    exact = backbone.logits(backbone.hidden(tokens))
    place(backbone, CPU, MIXED)
    mixed = backbone.logits(backbone.hidden(tokens))
    assert mixed.dtype == torch.bfloat16 and error(mixed, exact) < 0.1
    assert {weight.dtype for weight in backbone.network.parameters()} == {torch.float32}


@pytest.mark.parametrize("seed", range(4))
def test_no_lead_is_overstated(seed):
    torch.manual_seed(seed)
    head = nn.Linear(8 << seed, 300).requires_grad_(False)
    head.weight *= torch.randn(300, 1).exp()
    hidden = torch.randn(500, 8 << seed) * torch.randn(8 << seed).mul(2).exp()
    logits = head(hidden).index_fill(1, torch.tensor([7]), -torch.inf)
    best, tokens = logits.topk(2)
    leads = CoarseHead(head, 7).leads(hidden, tokens[:, :1])
    assert (leads <= best[:, 0] - best[:, 1]).all() and (leads > 0).any()


@pytest.mark.parametrize(
    "settings", [{"temperature": 0.1}, {"temperature": 0.5}, {"temperature": 0, "min_gain": 2}]
)
def test_the_coarse_head_skips_most_of_the_head_and_changes_nothing(roberta, monkeypatch, settings):
    text = " ".join((ROOT / "LICENSE").read_text().split()[30:90]).replace(" the ", " tea ")
    pipeline, results = Pipeline(roberta, corrector=replace(Corrector(steps=3), **settings)), []
    for fewest in (0, 10**9):
        monkeypatch.setattr(correct, "_FEWEST_PREDICTIONS", fewest)
        rows = []
        with roberta.head.register_forward_pre_hook(lambda _, x, rows=rows: rows.append(len(x[0]))):
            results.append((pipeline.correct(text), sum(rows)))
    (screened, few), (plain, many) = results
    assert screened == plain and plain[0].text != text
    assert few < (0.5 if settings["temperature"] < 0.5 else 1) * many


def test_weights_in_bfloat16_run_in_float32_around_the_int8_layers():
    shutil.copytree(GOLDEN / "qwen3_mdlm", "mdlm")
    weights = load_file("mdlm/model.safetensors")
    save_file({name: x.bfloat16() for name, x in weights.items()}, "mdlm/model.safetensors")
    config = Path("mdlm/config.json")
    config.write_text(config.read_text().replace("float32", "bfloat16"))
    backbone = load_backbone("mdlm", dtype="int8")
    assert backbone.network.embed_tokens.weight.dtype == torch.bfloat16
    assert backbone.hidden(torch.arange(8)[None]).dtype == torch.float32
