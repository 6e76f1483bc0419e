"""Stopping early and refilling batches save forward passes, and change no text."""

from dataclasses import replace

import pytest
import torch
from support import GOLDEN, Scripted, run, samples, script, values

from redraft import Pipeline, RedraftError, load_backbone
from redraft.decoding import refill
from redraft.decoding.adaptive import Adaptive
from redraft.decoding.correct import Corrector
from redraft.decoding.unmask import Unmask
from redraft.decoding.wino import Wino
from redraft.metrics import SelfPerplexity
from redraft.tasks import Arithmetic

PROMPTS = [f"{n} is {'very ' * (n % 4)}odd" for n in range(14)]


def ending_often(name):
    """A random model for which a tenth of the vocabulary ends a text, with junk after the end."""
    backbone = load_backbone(GOLDEN / name)
    codec = backbone.codec
    codec.end_ids += tuple(range(0, 250, 10))
    codec.special_ids |= set(codec.end_ids)
    codec.sorted_special_ids = tuple(sorted(codec.special_ids))
    return backbone


SHAPE = {"length": 24, "steps": 24, "block_length": 4, "temperature": 1}
CASES = [
    ("llada", Unmask(**SHAPE)),
    ("llada", Unmask(**SHAPE, cache="dual", threshold=0.3)),
    ("llada", Wino(**SHAPE, threshold=0.2)),
    ("dream", Unmask(length=24, steps=12, order="left_to_right", temperature=1)),
    ("mdlm", Unmask(**SHAPE, eos_anneal=2)),
    ("sdar", Unmask(**SHAPE)),
    ("qwen3_bd3lm", Unmask(**SHAPE, cache="none")),
    ("gidd_large_mask", Adaptive(**SHAPE)),
]


@pytest.mark.parametrize(("name", "sampler"), CASES)
def test_drafts_corrections_and_scores_are_the_same(name, sampler):
    backbone = ending_often(name)
    whole = Pipeline(backbone, replace(sampler, stop_early=False), Corrector(steps=1))
    slow, fast = (
        p.generate(PROMPTS) for p in (whole, replace(whole, sampler=sampler, batch_size=3))
    )
    assert [(r.draft, r.text) for r in fast] == [(r.draft, r.text) for r in slow]
    assert sum(r.forwards for r in fast) < sum(r.forwards for r in slow)
    assert not any(backbone.noise.mask_id in record.tokens for record in fast)
    scores = [SelfPerplexity(backbone, 1).of_records(records) for records in (slow, fast)]
    torch.testing.assert_close(*scores, rtol=1e-4, atol=0)


def test_a_text_stops_at_its_end_and_not_at_an_end_token_before_it():
    end = load_backbone(GOLDEN / "llada").codec.end_ids[0]
    backbone = Scripted.saying(script({65: 0}, *({id_: 0} for id_ in (end, 66, end, 67, 68, 69))))
    pipeline = Pipeline(backbone, Unmask(length=6, steps=6, order="left_to_right", temperature=0))
    (record,) = pipeline.generate()
    assert (record.tokens, record.forwards) == ([end, 66, end, end, end, end], 3)
    assert record.revealed_at == [0, 1, 2, -1, -1, -1]
    *_, last = pipeline.steps()
    assert (last.text, last.forwards) == (record.text, 3)


def batches_of(pipeline, prompts):
    sizes = []
    layer = pipeline.backbone.network.embed_tokens
    with layer.register_forward_pre_hook(lambda _, ids: sizes.append(len(ids[0]))):
        return pipeline.generate(prompts), sizes


def test_waiting_prompts_take_the_freed_rows():
    pipeline = Pipeline(ending_often("llada"), Unmask(**SHAPE), batch_size=4)
    prompts = [*PROMPTS, "a", "b"]
    records, sizes = batches_of(pipeline, prompts)
    apart = [batches_of(pipeline, prompts[first : first + 4]) for first in range(0, 16, 4)]
    assert [r.tokens for r in records] == [r.tokens for part, _ in apart for r in part]
    assert max(sizes) == 4 and sum(sizes) == sum(record.forwards for record in records)
    assert len(sizes) < 0.85 * sum(len(own) for _, own in apart)


@pytest.mark.parametrize("name", ["sdar", "llada2", "gidd_large_mask"])
def test_an_exact_cache_is_filled_again_where_rows_change_batches(name, monkeypatch):
    pipeline = Pipeline(ending_often(name), Unmask(**SHAPE), batch_size=3)
    plain = pipeline.generate(PROMPTS)
    monkeypatch.setattr(refill, "_pauses", lambda *_: [4, 12, 16])  # As on a GPU.
    assert pipeline.generate(PROMPTS) == plain


def test_the_bundled_model_saves_forwards_through_the_command():
    options = "task.limit=40 batch_size=4 sampler.steps=24 sampler.block_length=4"
    fast, slow = (
        run("evaluate", f"{options} sampler.stop_early={x} run_dir={x}") for x in (True, False)
    )
    assert [row["text"] for row in samples(fast)] == [row["text"] for row in samples(slow)]
    assert values(fast)["final/self_ppl"] == pytest.approx(values(slow)["final/self_ppl"])
    spent = [sum(row["forwards"] for row in samples(folder)) for folder in (fast, slow)]
    assert spent[0] < 0.9 * spent[1]


def test_revision_of_the_whole_window_never_stops(mini):
    sampler = Unmask(steps=24, order="left_to_right", revise="replace")
    assert {r.forwards for r in Pipeline(mini, sampler).run(Arithmetic(limit=8).examples())} == {24}
    with pytest.raises(RedraftError, match=r"sampler.stop_early would have no effect"):
        run("evaluate", "sampler.revise=replace sampler.stop_early=true")
