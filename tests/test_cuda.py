from dataclasses import replace

import pytest
import torch
from support import GOLDEN, GPT2, read_jsonl, run, values

from redraft import Pipeline, load_backbone
from redraft.decoding.ancestral import Ancestral
from redraft.decoding.correct import Corrector
from redraft.decoding.unmask import Unmask
from redraft.diffusion.sampling import Streams

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def test_a_gpu_draws_the_same_numbers():
    assert torch.equal(
        Streams.of(0, "ab", "cuda").uniform(99).cpu(), Streams.of(0, "ab").uniform(99)
    )


def test_llada_decodes_token_for_token_in_float32():
    pipeline = Pipeline.from_pretrained(GOLDEN / "llada", device="cuda", dtype="float32")
    for case in read_jsonl(GOLDEN / "llada" / "expected_decodes.jsonl"):
        settings = {name: case[name] for name in ("length", "steps", "block_length")}
        assert pipeline.generate(case["prompt"], **settings)[0].tokens == case["tokens"]


@pytest.mark.parametrize("dtype", ["auto", "bfloat16", "int8"])
@pytest.mark.parametrize("name", ["gidd", "llada", "dream"])
def test_every_sampler_runs_at_lower_precision(name, dtype):
    backbone = load_backbone(GOLDEN / name, "cuda", dtype)
    unmask = Unmask(length=16, steps=8, block_length=8, temperature=1, eos_anneal=3)
    cached = [replace(unmask, cache="dual", threshold=0.5)] * (name != "gidd")
    for sampler in (Ancestral(length=16, steps=8), unmask, *cached):
        for record in Pipeline(backbone, sampler, Corrector(steps=2)).generate(["Hi", "Hello"]):
            assert backbone.noise.mask_id not in record.tokens


def test_training_and_evaluation_in_bfloat16():
    gpu = "trainer.accelerator=cuda backbone.dtype=bfloat16 task.limit=300"
    trained = run("train", gpu)
    assert values(trained)["test/planner"] > values(trained)["test/random_opening"] + 0.15
    scored = f"metrics=text metrics.gen_ppl.model={GPT2} planner=default planner.path={trained}"
    assert values(run("evaluate", f"{gpu} {scored} run_dir=used"))["change/accuracy"] > 0.1
