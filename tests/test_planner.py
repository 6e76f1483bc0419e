import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support import GOLDEN, GPT2, run, samples, values, write_jsonl

from redraft import Pipeline, RedraftError, jobs
from redraft.backbones.gidd import Gidd
from redraft.datamodules.rollouts import RolloutsDataModule
from redraft.decoding.orders import Order
from redraft.decoding.unmask import Unmask
from redraft.diffusion.sampling import Streams
from redraft.metrics import Accuracy
from redraft.planning.openings import Pool, marks_of
from redraft.planning.rollouts import Explorer
from redraft.planning.store import RolloutStore, TrainingSet
from redraft.tasks import Arithmetic

TINY = "planner=opening task.limit=6 planner.epochs=1"


def explorer(backbone, sampler, examples, reward):
    return Explorer(backbone, sampler, examples, 0, reward)


def length_reward(examples, texts):
    return [sum(map(ord, text)) % 997 / 997 for text in texts]


@pytest.mark.parametrize("name", ["mini", "llada", "dream"])
@pytest.mark.parametrize(
    "settings", [{}, {"temperature": 1.0}, {"block_length": 12}, {"eos_anneal": 1.0, "steps": 12}]
)
def test_rollouts_equal_separate_runs_and_cost_less(mini, golden, name, settings):
    backbone, examples = golden.get(name, mini), Arithmetic(limit=3).examples()
    sampler = Unmask(**{"length": 24, "steps": 6} | settings)
    rollouts = explorer(backbone, sampler, examples, length_reward).collect(Pool(size=9))
    keys = Streams.of(0, [example.key for example in examples]).keys
    openings = torch.stack([rollout.openings for rollout in rollouts])
    for candidate in range(9):

        class Fixed(Order):
            def choose(self, view, candidate=candidate):
                rows = view.streams.keys[:, None].eq(keys).long().argmax(1)
                return marks_of(openings[rows, candidate], 24)

        records = Pipeline(backbone, replace(sampler, opener=Fixed())).run(examples)
        assert [rollout.labels[candidate] for rollout in rollouts] == pytest.approx(
            length_reward(examples, [r.text for r in records])
        )
    assert all(rollout.forwards < 9 * (sampler.steps - 1) for rollout in rollouts)


def test_the_mixed_pool_starts_with_the_heuristics(mini):
    found = explorer(mini, Unmask(), Arithmetic(limit=5).examples(), length_reward)
    openings = Pool(size=32).openings(found.view)
    assert torch.equal(marks_of(openings[:, 0], 24), found.view.order.choose(found.view))
    assert (openings[:, 1] == torch.arange(5)).all() and (openings.diff() > 0).all()
    assert torch.equal(Pool(size=3).openings(found.view), openings[:, :3])


def test_a_prompt_whose_labels_agree_is_given_up(mini):
    examples = Arithmetic(limit=2).examples()

    def reward(batch, texts):
        return [
            1.0 if e.id == "1" else r
            for e, r in zip(batch, length_reward(batch, texts), strict=True)
        ]

    rollouts = explorer(mini, Unmask(), examples, reward).collect(Pool(size=10), give_up_after=4)
    assert [len(rollout.labels) for rollout in rollouts] == [4, 10]


def test_rollouts_count_what_the_backbone_ran(mini):
    sequences = []
    with mini.network.register_forward_pre_hook(lambda _, x: sequences.append(len(x[0]))):
        found = explorer(mini, Unmask(), Arithmetic(limit=4).examples(), length_reward)
        rollouts = found.collect(Pool(size=12), give_up_after=4)
    assert sum(rollout.forwards for rollout in rollouts) == sum(sequences) > 4 * 4


def test_the_oracle_is_the_best_opening_in_the_pool(mini):
    examples, pool = Arithmetic(limit=6).examples(), Pool(size=12)
    arms = explorer(mini, Unmask(), examples, length_reward).baselines(pool, [0.0] * 6)
    rollouts = explorer(mini, Unmask(), examples, length_reward).collect(pool)
    best = [max(*r.labels, a["random_opening"]) for r, a in zip(rollouts, arms, strict=True)]
    assert [a["oracle"] for a in arms] == best != [a["confidence"] for a in arms]


def test_training_beats_the_baselines(trained):
    result = values(trained)
    assert result["test/planner"] > result["test/random_opening"] + 0.15
    assert result["test/planner_gain"] > 0.05
    header = next((trained / "logs").rglob("metrics.csv")).read_text().splitlines()[0]
    assert {"train/bce", "val/bce", "val/auc", "val/accuracy", "test/planner"} <= set(
        header.split(",")
    )


def test_evaluating_with_the_planner_repeats_its_test(trained):
    options = "sampler.eos_anneal=1 sampler.steps=8 task.limit=100 metrics=none correction=none"
    planned = run("evaluate", f"{options} planner=default planner.path={trained}/planner")
    assert [row["tokens"] for row in samples(planned)] == [
        row["tokens"] for row in samples(trained)
    ]
    assert values(planned)["final/accuracy"] == values(trained)["test/planner"]
    plain = run("evaluate", f"{options} run_dir=plain")
    assert values(plain)["final/accuracy"] == values(trained)["test/confidence"]
    # The gain and its interval are those of the two evaluations, paired by example.
    after, before = (
        Accuracy().interval([r["reward"] for r in samples(f)]) for f in (planned, plain)
    )
    stated = json.loads((trained / "metrics.json").read_text())["test/planner_gain"]
    assert stated == pytest.approx((after - before).to_json())


def test_a_planner_refuses_another_backbone_or_window(trained):
    with pytest.raises(RedraftError, match="trained on the backbone 'bundled:mini'"):
        run("evaluate", f"planner=default planner.path={trained} backbone.path={GOLDEN}/gidd")
    with pytest.raises(RedraftError, match=r"sampler\.length=24, not 20"):
        Pipeline.from_pretrained("mini", planner=trained).generate("1 +2 ?", length=20)


def test_the_cache_is_reused_without_the_backbone_and_keyed_by_what_changes_a_label(
    capsys, monkeypatch
):
    run("train", TINY)
    shards = set(Path("runs/cache").rglob("*.safetensors"))
    with monkeypatch.context() as patch:
        patch.setattr(Gidd, "hidden", None)
        # The test of the planner does need the backbone.
        patch.setattr(jobs.planner, "examine", lambda *_: sys.exit("fitted"))
        with pytest.raises(SystemExit, match="fitted"):
            run("train", f"{TINY} run_dir=again planner.lr=0.01 batch_size=3")
    assert Path("again/planner/model.safetensors").exists()
    assert set(Path("runs/cache").rglob("*.safetensors")) == shards
    assert "Reusing the cached rollouts of 6 prompts" in capsys.readouterr().err
    changes = [
        "seed=1",
        "sampler.steps=4",
        "sampler.eos_anneal=2",
        "planner.pool.size=9",
        "planner=paper",
    ]
    for number, change in enumerate(changes):
        run("train", f"{TINY} run_dir=other{number} {change}")
    assert len(list(Path("runs/cache/rollouts").iterdir())) == 1 + len(changes)


def test_validation_prompts_are_never_trained_on(trained):
    entries = list(
        RolloutStore(next((trained.parent / "cache" / "rollouts").iterdir())).entries().values()
    )
    groups = [str(index % 40) for index in range(len(entries))]
    data = RolloutsDataModule(TrainingSet(entries, groups, ("", ""), {}))
    assert len({groups[i] for i in data.validation}) == 6
    assert not {groups[i] for i in data.validation} & {groups[i] for i in data.training}


@pytest.mark.parametrize("backbone", ["llada", "dream"])
@pytest.mark.parametrize("task", ["gsm8k", "math", "countdown", "sudoku"])
def test_the_papers_presets_run_end_to_end(backbone, task):
    rows = [
        {"question": f"What is {n} + 1?", "problem": f"Find {n} + 1.", "answer": n + 1}
        for n in range(4)
    ]
    data = (
        f"task.path={write_jsonl('rows.jsonl', rows)}"
        if task in ("gsm8k", "math")
        else "task.limit=2"
    )
    common = (
        f"experiment={backbone}_{task} backbone.path={GOLDEN / backbone} {data} "
        "sampler.length=16 sampler.steps=3"
    )
    trained = run(
        "train", f"{common} planner=paper planner.epochs=1 planner.pool.size=3 planner.candidates=3"
    )
    both = (
        f"planner=paper planner.path={trained} sampler.eos_anneal=3 correction.steps=1 "
        "correction=nll correction.groups=2"
    )
    rows = samples(run("evaluate", f"{common} {both} run_dir=used metrics=none"))
    assert all(
        row["forwards"] == 3 + 2 and 0 <= row["reward"] <= 1 and len(row["tokens"]) == 16
        for row in rows
    )


def test_a_users_own_task_and_reward(monkeypatch):
    Path("own_rewards.py").write_text(
        "def ends_well(text, row):\n    return text.endswith(row['digit'])\n"
    )
    Path("rows.csv").write_text(
        "Chain,Digit\n" + "".join(f"{n} +1 +2,{(n + 3) % 10}\n" for n in range(10))
    )
    options = (
        "task=text task.path=rows.csv 'task.prompt={chain} ?' task.reward=own_rewards.ends_well "
        "planner=opening planner.epochs=1"
    )
    assert values(run("train", options))["test/oracle"] == 1
    Path("own_rewards.py").write_text("def ends_well(text, row):\n    return 0\n")
    with pytest.raises(RedraftError, match=r"task\.reward"):
        run("train", options)


def test_open_text_is_labelled_by_fluency_on_gidd():
    options = (
        f"backbone.path={GOLDEN}/gidd task=text task.limit=3 sampler.steps=3 sampler.temperature=1"
    )
    trained = run(
        "train",
        f"{options} planner.fluency_model={GPT2} planner.pool.size=3 planner.candidates=3 "
        "planner=opening planner.epochs=1",
    )
    assert 0 < values(trained)["test/planner"] < 0.5
    assert json.loads((trained / "planner" / "planner.json").read_text())["length"] == 24


def test_a_backbone_trains_on_a_users_text():
    Path("corpus.txt").write_text("the cat sat on the mat\nthe dog lay on the rug\n" * 30)
    small = "model.width=32 model.layers=2 model.length=8 model.steps=400 batch_size=32"
    folder = run("train", f"experiment=backbone task.path=corpus.txt {small}") / "backbone"
    pipeline = Pipeline.from_pretrained(shutil.move(folder, "moved"))
    assert pipeline.generate(order="left_to_right", temperature=0)[0].text in (
        "the cat sat on the mat",
        "the dog lay on the rug",
    )
