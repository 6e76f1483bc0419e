"""The options of ``generate``, ``steps``, few-shot prompts and likelihoods."""

import itertools
import math
from pathlib import Path

import pytest
import torch
from support import GOLDEN, Scripted, run, samples, script, values, write_jsonl

from redraft import Pipeline, RedraftError, load_backbone
from redraft.decoding.unmask import Unmask
from redraft.diffusion.sampling import categorical
from redraft.tasks import Arithmetic, Gsm8k, Text


def test_n_prefill_and_stop(golden):
    pipeline = Pipeline(golden["llada"], Unmask(length=12, steps=4, temperature=1))
    records = pipeline.generate(["a", "b"], n=3)
    assert [r.prompt for r in records] == [*"aaabbb"] and len({r.text for r in records}) == 6
    assert [r.tokens for r in records[::3]] == [r.tokens for r in pipeline.generate(["a", "b"])]
    (primed,) = pipeline.generate("a", prefill="So")
    assert primed.prefill == "So" and primed.tokens != records[0].tokens
    scripted = Pipeline(Scripted.saying(script({}, *({64 + n: 0} for n in range(5)))))
    assert scripted.generate(length=5, stop=["e", "cd"], temperature=0)[0].text == "ab"
    for options, message in (
        ({"n": 2}, "same text"),
        ({"top_p": 0.5}, "no effect"),
        ({"n": 0}, "whole"),
    ):
        with pytest.raises(RedraftError, match=message):
            pipeline.generate("a", temperature=0, **options)


def test_top_p_draws_from_the_nucleus_alone():
    logits, draws = (
        torch.tensor([0.1, 0.5, 0.15, 0.25]).log(),
        (torch.arange(300) + 0.5).double() / 300,
    )
    counts = categorical(logits.expand(300, -1), draws, top_p=0.7).bincount(minlength=4)
    assert counts.tolist() == [0, 200, 0, 100]


@pytest.mark.parametrize("name", ["llada", "sdar"])
def test_steps_end_in_the_generated_text(name):
    pipeline = Pipeline.from_pretrained(GOLDEN / name, sampler=Unmask(length=8, steps=8))
    snapshots, (record,) = list(pipeline.steps("Hi")), pipeline.generate("Hi")
    assert [s.forwards for s in snapshots] == list(range(1, record.forwards + 1))
    assert snapshots[0].text.count("░") == 7 and snapshots[-1].text == record.text


def test_few_shot_examples_show_their_work_and_never_the_problem_itself():
    rows = [{"question": f"Q{n}?", "answer": f"As {n}=<<{n}={n}>>{n}.\n#### {n}"} for n in range(4)]
    files = {
        "path": write_jsonl(Path("test.jsonl"), rows[::3]),
        "train_path": write_jsonl(Path("train.jsonl"), rows[:3]),
    }
    first, last = Gsm8k(**files, fewshot=2, prompt="{question}").examples()
    shot = "Q{0}?\n<reasoning>As {0}={0}.\n</reasoning><answer>\\boxed{{{0}}}</answer>\n\n".format
    assert (first.prompt, last.prompt) == (shot(1) + shot(2) + "Q0?", shot(0) + shot(1) + "Q3?")
    assert Arithmetic(limit=1, fewshot=3).examples()[0].prompt.count("?") == 4
    for task, message in (
        (Gsm8k(**files, fewshot=4), "has 3 rows"),
        (Text(fewshot=1), "train_path"),
    ):
        with pytest.raises(RedraftError, match=message):
            task.examples()


def log_p(backbone, ids, hidden, at):
    tokens = torch.tensor(
        [[backbone.noise.mask_id if n in hidden else i for n, i in enumerate(ids)]]
    )
    ((_, logits),) = backbone.predictions(backbone.hidden(tokens)[0, at : at + 1])
    return logits.log_softmax(-1)[0, ids[at]].item()


@pytest.mark.parametrize("name", ["llada", "dream", "mdlm", "sdar"])
def test_the_likelihood_is_the_mean_over_all_orders(name):
    backbone = load_backbone(GOLDEN / name, chat=False)
    pipeline, ids = Pipeline(backbone), backbone.codec.prompt("ab", "cde")
    places = range(len(ids) - 3, len(ids))
    # A block-causal model finishes a block before the next.
    block = (lambda at: at // 4) if name == "sdar" else (lambda at: 0)
    orders = [
        o for o in itertools.permutations(places) if list(map(block, o)) == sorted(map(block, o))
    ]
    chains = [
        sum(log_p(backbone, ids, order[n:], at) for n, at in enumerate(order)) for order in orders
    ]
    (estimate,) = pipeline.log_likelihood("ab", "cde", draws=300)
    assert estimate == pytest.approx(sum(chains) / len(chains), rel=0.04)
    one, empty = pipeline.log_likelihood(["abcd", "a"], ["e", ""])
    assert (one, empty) == (
        pytest.approx(log_p(backbone, ids, places[-1:], places[-1]), abs=1e-4),
        0,
    )


@pytest.mark.parametrize("name", ["gidd", "gidd_large"])
def test_a_likelihood_cuts_its_context_and_never_its_continuation(name):
    pipeline = Pipeline.from_pretrained(GOLDEN / name)
    long, longer = pipeline.log_likelihood(["ab" * 100, "x" + "ab" * 100], ["cd"] * 2, draws=2)
    assert math.isfinite(long) and long == pytest.approx(longer, rel=1e-4)
    with pytest.raises(RedraftError, match="continuation has 200 tokens"):
        pipeline.log_likelihood("a", "ab" * 100)


@pytest.mark.parametrize("name", ["sdar", "qwen3_bd3lm"])
def test_a_planner_trains_on_a_block_causal_checkpoint(name):
    Path("mine.py").write_text("def even(text, row): return sum(map(ord, text)) % 7 / 7")
    write_jsonl("rows.jsonl", [{"prompt": "x" * (n % 5) + str(n)} for n in range(20)])
    options = (
        f"backbone.path={GOLDEN / name} task=text task.path=rows.jsonl task.reward=mine.even "
        "sampler.length=8 sampler.block_length=4 sampler.steps=4"
    )
    trained = run("train", f"{options} planner.rounds=1 planner.budgets=[4] planner.trajectories=4")
    assert (trained / "rounds/1/planner").is_dir() and values(trained)["train/forwards"] > 0
    used = f"{options} planner.path={trained}/rounds/1/planner correction=none metrics=none"
    together, alone = (
        samples(run("evaluate", f"{used} batch_size={n} run_dir=at{n}")) for n in (20, 1)
    )
    assert together == alone


def test_the_frontier_runs_on_a_block_causal_checkpoint():
    options = f"backbone.path={GOLDEN / 'sdar'} task.limit=2 sampler.length=8 study.budgets=[1,4]"
    settings = {row["setting"] for row in samples(run("study", f"study=frontier {options}"))}
    assert "confidence budget=4" in settings and "confidence budget=1" not in settings
