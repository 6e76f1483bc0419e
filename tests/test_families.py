"""One contract for every family: the authors' logits and decodes, batches, caches and features."""

import json
from dataclasses import replace
from functools import cache

import pytest
import torch
from safetensors.torch import load_file
from support import GOLDEN, PUBLIC_DATA, last, needs_public_data, read_jsonl
from transformers import Glm4MoeForCausalLM, Qwen3ForCausalLM

from redraft import Pipeline, RedraftError, load_backbone
from redraft.backbones import gidd_large, llada2, mdlm, qwen3
from redraft.backbones.dit import Dit
from redraft.backbones.pretrained import require
from redraft.decoding.adaptive import Adaptive
from redraft.decoding.ancestral import Ancestral
from redraft.decoding.correct import Corrector
from redraft.decoding.unmask import Unmask
from redraft.decoding.wino import Wino
from redraft.metrics import SelfAccuracy, SelfPerplexity
from redraft.tasks import Example

CAUSAL = ["qwen3_bd3lm", "sdar", "llada2"]
LARGE_GIDD = ["gidd_large", "gidd_large_mask"]
NEW = ["qwen3_mdlm", *CAUSAL, "mdlm", *LARGE_GIDD]
PROMPTS = ["a", "1+2?", "Name a river.", "Count: 1, 2, 3", "Why not?"]


@cache
def backbone_of(name):
    return load_backbone(GOLDEN / name)


def sampler_of(name, **settings):
    settings = {"length": 12, "steps": 6, "block_length": 4} | settings
    return (Adaptive if name == "gidd_large" else Unmask)(**settings)


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", NEW)
def test_logits_are_the_authors(name):
    backbone, expected = backbone_of(name), load_file(GOLDEN / name / "expected.safetensors")
    tokens = expected["input_ids"]
    hidden = backbone.hidden(tokens)
    if name in LARGE_GIDD:
        assert_close(backbone.logits(hidden), expected["logits_all_noisy"])
        noisy, positions = expected["noise_mask"].long(), torch.arange(28).expand_as(tokens)
        hidden = backbone.attend(tokens, positions, noisy[:, None] <= noisy[..., None])
    assert_close(hidden, expected["hidden"])
    assert_close(backbone.logits(hidden), expected["logits"])


def recorded(name, file="expected_decodes"):
    return read_jsonl(GOLDEN / name / f"{file}.jsonl")


def assert_decodes(name, sampler, row):
    """The authors' tokens, in as many forward passes, and alike with no cache."""
    backbone, example = backbone_of(name), Example("1", "1", row["prompt"])
    assert backbone.codec.prompt(row["prompt"]) == row["prompt_tokens"]
    shape = {
        "length": row["length"],
        "block_length": row["block_length"],
        "steps": row.get("steps"),
    }
    for kept in ("auto", "none") if backbone.sight != "all" else ("auto",):
        own = replace(
            sampler,
            **shape | {"steps": shape["steps"] or sampler.steps},
            cache=kept,
            stop_early=False,
        ).resolved(backbone)
        state = own.start(backbone, [example], 0)
        if "prior" in row:
            canvas = torch.tensor([row["prompt_tokens"] + row["prior"]])
            window = canvas[:, len(row["prompt_tokens"]) :][:, : row["length"]]
            state = replace(state, frame=replace(state.frame, canvas=canvas), tokens=window)
        state, expected = last(own.run(backbone, state)), row["tokens"] + row.get("overhang", [])
        assert state.tokens[0, : len(expected)].tolist() == expected
        assert "revealed" not in row or state.forwards.item() == len(row["revealed"])


@pytest.mark.parametrize("name", NEW)
def test_decodes_are_the_authors(name):
    for row in recorded(name):
        if name in LARGE_GIDD:
            sampler = Adaptive(tokens_per_step=row["tokens_per_step"])
        else:
            sampler = Unmask(
                threshold=row.get("threshold"), schedule="rounded" if "qwen3" in name else "even"
            )
        assert_decodes(name, sampler, row)


def test_editing_is_that_of_llada_2_1():
    for row in recorded("llada2", "expected_decodes_editing"):
        editing = {
            "revise_threshold": row["editing_threshold"],
            "revise_steps": row["max_post_steps"],
        }
        sampler = Unmask(
            steps=row["length"], threshold=row["threshold"], revise="replace", **editing
        )
        assert_decodes("llada2", sampler, row)


def test_guidance_and_wino_are_the_authors():
    for row in recorded("llada_extras", "expected_decodes_cfg"):
        assert_decodes("llada", Unmask(guidance=row["cfg_scale"]), row)
    for row in recorded("llada_extras", "expected_decodes_wino"):
        assert_decodes(
            "llada", Wino(threshold=row["threshold"], remask_threshold=row["threshold_back"]), row
        )


EDITING = {"revise": "replace", "revise_threshold": 0.3, "revise_steps": 2, "threshold": 0.5}
SAMPLERS = [
    *((name, sampler_of(name, temperature=0.7, top_p=0.9)) for name in [*NEW, "llada", "dream"]),
    *((name, sampler_of(name, length=10)) for name in CAUSAL),
    ("llada2", sampler_of("llada2", **EDITING)),
    ("sdar", sampler_of("sdar", guidance=1, revise="remask")),
    *(
        (name, Wino(length=10, block_length=4, threshold=0.2))
        for name in ("sdar", "qwen3_bd3lm", "llada")
    ),
]


@pytest.mark.parametrize(("name", "sampler"), SAMPLERS)
def test_neither_the_batch_nor_the_exact_cache_changes_a_token(name, sampler):
    backbone = backbone_of(name)
    together = Pipeline(backbone, sampler, batch_size=5).generate(PROMPTS)
    assert together == Pipeline(backbone, sampler, batch_size=1).generate(PROMPTS)
    assert together == Pipeline(backbone, sampler).generate(PROMPTS, cache="none")
    assert all(
        len(r.tokens) == sampler.length and backbone.noise.mask_id not in r.tokens for r in together
    )


@pytest.mark.parametrize("name", CAUSAL)
def test_the_cache_computes_a_prompt_once_and_then_two_blocks_at_most(name):
    backbone, widths = backbone_of(name), []
    with backbone.network.register_forward_pre_hook(
        lambda _, given: widths.append(given[0].shape[1])
    ):
        Pipeline(backbone, sampler_of(name)).generate("Name a river.")
    assert widths[0] > 13 and set(widths[1:]) == {4, 8}


@pytest.mark.parametrize("name", NEW)
def test_correction_and_metrics_work(name):
    backbone = backbone_of(name)
    pipeline = Pipeline(backbone, sampler_of(name), Corrector(steps=1, error_rate=0.999, k=3))
    records = pipeline.generate(PROMPTS[:3])
    assert any(record.tokens != record.draft_tokens for record in records)
    for metric in (SelfPerplexity(backbone, points=2), SelfAccuracy(backbone)):
        alone = torch.cat([metric.of_records([record]) for record in records])
        assert alone.isfinite().all() and alone[:, 1].sum() > 0
        torch.testing.assert_close(metric.of_records(records), alone, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("sdar", lambda p: p.infill(["a", 2, "b"]), "cannot see the text after a gap"),
        ("sdar", lambda p: p.correct("a text"), "sees nothing after a block"),
        ("sdar", lambda p: p.generate("a", length=32, steps=7), "too few for 8 blocks of 4"),
        ("sdar", lambda p: p.generate("a", cache="dual"), "exact, and on"),
        ("sdar", lambda p: replace(p, sampler=Ancestral()).generate("a"), "block by block"),
        ("llada2", lambda p: p.generate("a", revise="replace"), "revise_threshold"),
        ("gidd_large", lambda p: p.generate("a"), "never seen a mask"),
        ("gidd_large", lambda p: p.correct("a text"), "never seen a mask"),
        ("dream", lambda p: replace(p, sampler=Wino()).generate("a"), "cannot hide a token"),
        ("mdlm", lambda p: replace(p, sampler=Wino()).generate("a"), "any attention pattern"),
    ],
)
def test_what_a_family_cannot_do_is_refused(name, call, message):
    with pytest.raises(RedraftError, match=message):
        call(Pipeline(backbone_of(name)))


def test_a_qwen3_needs_its_attention_from_its_name_or_an_option(tmp_path):
    (tmp_path / "mine").symlink_to(GOLDEN / "qwen3_mdlm")
    with pytest.raises(RedraftError, match=r"backbone\.attention=full"):
        load_backbone("mine")
    full, blocks = (load_backbone("mine", attention=kind) for kind in ("full", "blocks"))
    assert (full.sight, blocks.sight) == ("all", "blocks")
    assert full.checkpoint.fingerprint != blocks.checkpoint.fingerprint


def test_uniform_noise_has_the_authors_posterior():
    backbone, expected = (
        backbone_of("gidd_large"),
        load_file(GOLDEN / "gidd_large/expected.safetensors"),
    )
    noise, z, every = backbone.noise, expected["input_ids"][..., None], torch.arange(272)
    t, s = ((-expected[f"log_snr_{name}"]).sigmoid() for name in "ts")
    belief = expected["logits"].index_fill(-1, torch.tensor(noise.mask_id), -torch.inf).softmax(-1)
    now, then = (noise.mixture(x).data * belief + noise.mass(every, x) for x in (t, s))
    kept = noise.mixture(t).data / noise.mixture(s).data
    step = kept * (every == z) + noise.mass(z, t) - kept * noise.mass(z, s)
    real = z[..., 0] != noise.mask_id
    assert_close((then * step / now.gather(-1, z))[real], expected["posterior"][real])
    (record,) = Pipeline(backbone, Ancestral(length=8, steps=4)).generate("a")
    assert noise.mask_id not in record.tokens and len(set(record.tokens)) > 2


@needs_public_data
@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("SDAR-4B-Chat", 4.41),
        ("SDAR-8B-Chat", 8.19),
        ("LLaDA2.0-mini", 16.26),
        ("LLaDA2.0-flash", 102.89),
        ("gidd-unif-3b", 2.96),
        ("gidd-unif-10b", 9.87),
    ],
)
def test_the_released_sizes_build(name, billions):
    folder = PUBLIC_DATA / "hub" / name
    config = json.loads((folder / "config.json").read_text())
    family = {"S": qwen3, "L": llada2, "g": gidd_large}[name[0]]
    require(folder, config, family.SUPPORTED)
    with torch.device("meta"):
        if family is qwen3:
            model = Qwen3ForCausalLM(qwen3.qwen_config(config))
            index = json.loads((folder / "model.safetensors.index.json").read_text())
            assert sorted(index["weight_map"]) == sorted(model.state_dict())
        elif family is llada2:
            model = Glm4MoeForCausalLM(llada2.glm_config(config))
        else:
            model = gidd_large.empty_model(config)
    assert sum(p.numel() for p in model.parameters()) / 1e9 == pytest.approx(billions, abs=0.01)


def test_mdlm_has_the_released_size():
    config = {"vocab_size": 50258, "model_length": 1024, "hidden_dim": 768, "cond_dim": 128}
    with torch.device("meta"):
        network = Dit(mdlm.dit_config(config | {"n_blocks": 12, "n_heads": 12}))
    assert sum(p.numel() for p in network.parameters()) == 169_627_218
