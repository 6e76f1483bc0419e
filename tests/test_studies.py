import csv
import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import GOLDEN, read_jsonl, run, samples

from redraft import RedraftError
from redraft.backbones import Checkpoint
from redraft.config import compose
from redraft.decoding.correct import Corrector
from redraft.decoding.unmask import Unmask
from redraft.jobs import evaluate
from redraft.plugins import instantiate
from redraft.studies import pareto, traces
from redraft.studies.base import Start
from redraft.studies.tradeoff import r_squared

# Similarity and quality gain, from Table 5 of Zhang et al.
TABLE_5 = [
    (99.87, 6.69), (99.75, 9.14), (99.74, 13.30), (99.02, 16.97), (98.04, 18.30), (98.03, 21.57),
    (97.77, 22.00), (97.61, 22.71), (96.74, 24.10), (96.43, 24.52), (96.42, 26.82), (96.13, 31.14),
    (93.41, 33.31), (92.22, 33.86), (91.75, 41.61), (90.88, 47.24), (88.64, 50.02), (83.73, 54.20),
]  # fmt: skip


def findings(folder):
    return json.loads((folder / "findings.json").read_text())


def test_the_papers_knees_are_found():
    points = [*TABLE_5, (95.9, 9.4), (84.2, 25.2), (float("nan"), 99)]
    assert pareto.frontier(points) == list(range(18))
    assert [points[i][1] for i in pareto.knees(points)] == [31.14, 21.57, 47.24]
    assert [pareto.recommend(points, floor) for floor in (96, 90, 99.9)] == [11, 15, None]


def test_the_papers_grid_is_17_trajectories():
    grid = instantiate("study", compose("study", [])["study"])
    settings = grid.settings(Start(Unmask(), Corrector(), 0, None, (), None))
    assert Counter(s.corrector.selector for s in settings) == {
        "confidence": 16,
        "nll": 96,
        "nll_dynamic": 24,
    }
    assert (
        len({(s.corrector.selector, s.corrector.k, s.corrector.temperature) for s in settings})
        == 17
    )


def test_trace_statistics():
    assert traces.distance_to_previous(np.array([0, 1, 2, 3])) == 1
    assert traces.distance_to_previous(np.array([0, 2, 3, 1])) == 2
    assert traces.pass_at_k(np.array([[True], [False], [False], [False]]), 2).tolist() == [0.5]
    assert r_squared([1, 2, 3], [1, 3, 2]) == pytest.approx(0.25)


def test_a_users_grid_equals_separate_runs_and_loads_once(monkeypatch, capsys):
    Path("grid.yaml").write_text(
        "- correction: {k: [1, 2], steps: [1, 4]}\n- sampler.steps: 4\n  correction.steps: 2\n"
    )
    loads, load = [], Checkpoint.load
    monkeypatch.setattr(Checkpoint, "load", lambda *args: loads.append(args) or load(*args))
    folder = run(
        "study",
        "study.path=grid.yaml task.limit=12 metrics.self_ppl.points=2 study.similarity_floor=0.5",
    )
    rows = samples(folder)
    assert len(loads) == 1 and len(rows) == 5 * 12
    distinct = {
        (row["prompt"], row["draft"], text) for row in rows for text in (row["draft"], row["text"])
    }
    assert len(read_jsonl(*folder.glob("scores/self_ppl-*"))) == len(distinct) < 2 * len(rows)
    alone = samples(
        run(
            "evaluate",
            "run_dir=alone task.limit=12 metrics=none correction=high_quality correction.steps=1",
        )
    )
    assert [row for row in rows if row.pop("setting") == "k=2 steps=1 seed=0"] == alone
    with (folder / "results.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 5
    assert (
        list((folder / "figures").glob("*.svg"))
        and "Recommended for a bleu of 50" in capsys.readouterr().out
    )


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("k: [1]", "not sampler.NAME"),
        ("correction.kk: 1", "correction.kk is 1: no such option"),
        ("correction.k: [0]", "correction.k is 0"),
        ("a: [", "not valid YAML"),
        ("correction.k: []", "empty"),
    ],
)
def test_a_wrong_grid_is_named(grid, message):
    Path("grid.yaml").write_text(grid)
    with pytest.raises(RedraftError, match=message):
        run("study", "study.path=grid.yaml task.limit=2")


@pytest.mark.parametrize("backbone", ["gidd", "llada"])
def test_allocation_stays_within_its_budget(backbone):
    options = (
        f"backbone.path={GOLDEN / backbone} task=text task.limit=2 sampler.length=16 "
        "metrics.self_ppl.points=1"
    )
    folder = run("study", f"study=allocation {options} study.budgets=[16] study.shares=[0.25]")
    split, whole = (row["forwards"] for row in findings(folder)["tables"]["Allocation"])
    assert 4 + 6 < split <= whole == 16


def test_the_main_table_trains_its_planners_and_shows_every_baseline():
    options = (
        "task.limit=40 task.train_limit=100 sampler.steps=8 study.budgets=[8] "
        "study.pool_sizes=[1] planner.epochs=6"
    )
    tables = findings(run("study", f"study=main_table {options}"))["tables"]
    scores = {row["method"]: row["8"]["value"] for row in tables["accuracy by steps"]}
    assert {
        "margin +EOS +planner",
        "random positions",
        "temperature 0.9",
        "random opening",
        "semi-AR",
        "left to right",
    } <= scores.keys()
    assert scores["top-1 +planner"] > scores["top-1"] + 0.05
    assert [row["1"]["value"] for row in tables["accuracy by pool size"]] == [
        scores["top-1"],
        scores["top-1 +EOS"],
    ]


def test_the_diagnostics_show_end_tokens_eating_the_window_and_annealing_stopping_it():
    folder = run("study", "study=diagnostics task.limit=40 sampler.steps=12 study.draws=2")
    tables = findings(folder)["tables"]
    plain, annealed, control = (
        {k: v["value"] for k, v in row.items() if k != "order"} for row in tables["Orders"]
    )
    assert (
        plain["end tokens, first half"] > 0.9 and plain["text tokens"] < annealed["text tokens"] / 2
    )
    assert annealed["accuracy"] > plain["accuracy"] + 0.5
    assert plain["distance to last reveal"] < control["distance to last reveal"]
    assert len(tables["pass@k"]) == 4
    for row in tables["pass@k"]:
        named = f"part=pass@k arm={row['randomness']} draw="
        right = [r["reward"] for r in samples(folder) if r["setting"].startswith(named)]
        first, second = np.reshape(right, (2, 40))
        assert row["pass@1"]["value"] == pytest.approx((first + second).mean() / 2)
        assert row["pass@2"]["value"] == pytest.approx(np.maximum(first, second).mean())
    # Two draws that were the same would gain nothing.
    assert any(row["pass@2"]["value"] > row["pass@1"]["value"] for row in tables["pass@k"])


def test_a_plan_for_a_model_with_many_blocks(capsys):
    options = (
        f"backbone.path={GOLDEN / 'sdar'} task=text task.limit=2 sampler.length=32 sampler.steps=32"
    )
    config = compose("evaluate", [*options.split(), "correction=none", "metrics=none"])
    config.only_plans = True
    evaluate.run(config)
    assert re.search(r"decoding\s+64", capsys.readouterr().out)
