"""``study=frontier`` and ``--plan``."""

import json
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from support import GOLDEN, ROOT, command, run, samples, shell, values, write_module

from redraft import RedraftError
from redraft.backbones.gidd import Gidd
from redraft.config import compose
from redraft.metrics.intervals import Estimate
from redraft.report.latex import to_latex
from redraft.studies.curves import Point, at_budget, forwards_to_reach

PLANNER = ROOT / "tests/stored/v2/planner"
METHODS = f"""
plain:
"mine_50% & \\\\x": {{sampler.order: mine.Mine}}
corrected: {{correction: balanced, correction.steps: 2}}
threshold: {{sampler: {{steps: 24, threshold: [0.4, 0.9]}}}}
planned: {{planner.path: [{PLANNER}, {ROOT}/tests/stored/v1/planner]}}
ancestral: {{sampler: ancestral}}
"""


def curve(*points):
    return [Point(x, Estimate(y, np.full(9, y))) for x, y in points]


def test_a_curve_is_read_between_its_points():
    points = curve((2, 0.2), (4, 0.8), (8, 0.7))
    assert at_budget(points, 1) is None
    assert [at_budget(points, budget).value for budget in (2, 3, 9)] == pytest.approx(
        [0.2, 0.5, 0.7]
    )
    needed = [forwards_to_reach(points, target, True).value for target in (0.1, 0.65, 0.9)]
    assert needed == pytest.approx([2, 3.5, np.inf])
    assert forwards_to_reach(curve((2, 90), (4, 50)), 60, False).value == 3.5


def test_a_users_methods_equal_separate_runs():
    write_module("mine", "from redraft.decoding.orders import Margin\nclass Mine(Margin): pass")
    Path("methods.yaml").write_text(METHODS)
    options = "study=frontier study.path=methods.yaml study.budgets=[4,6] task.limit=20"
    folder = run("study", f"{options} study.baseline=corrected")
    tables = json.loads((folder / "findings.json").read_text())["tables"]
    accuracy, paired, _ = ({row["method"]: row for row in table} for table in tables.values())
    alone = run(
        "evaluate",
        "task.limit=20 metrics=none sampler.steps=4 correction=balanced correction.steps=2 "
        "run_dir=alone",
    )
    assert [
        row for row in samples(folder) if row.pop("setting") == "corrected budget=6"
    ] == samples(alone)
    assert accuracy["corrected"]["6"]["value"] == values(alone)["final/accuracy"]
    lead = accuracy["plain"]["6"]["value"] - accuracy["corrected"]["6"]["value"]
    assert paired["plain"]["6"]["value"] == pytest.approx(lead)
    assert accuracy["threshold"]["4"] is None and len(samples(folder)) == 20 * 14
    latex = (folder / "table.tex").read_text()
    assert r"mine\_50\% \& \textbackslash{}x & $" in latex and latex.count(r"\toprule") == 3
    assert all(path.read_bytes().startswith(b"%PDF") for path in folder.glob("figures/*.pdf"))
    assert len(list(folder.glob("figures/*"))) == 4
    write_module("mine", "from redraft.decoding.orders import Entropy\nclass Mine(Entropy): pass")
    with pytest.raises(RedraftError, match="other settings or code"):
        run("study", options)


@pytest.mark.parametrize("backbone", ["", f"backbone.path={GOLDEN}/llada sampler.length=8"])
def test_with_no_file_every_built_in_method_runs(backbone):
    planner = f"planner.path={PLANNER}" * (not backbone)
    folder = run("study", f"study=frontier study.budgets=[4] task.limit=2 {backbone} {planner}")
    names = {row["setting"].rpartition(" ")[0] for row in samples(folder)}
    assert {"spaced", "ReMDM", "entropy bound", "blocks of 8", "confidence, remasked"} < names
    assert ({"planner", "confidence, revised"} < names) == (not backbone)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ("- a", "should map each method's name"),
        ("a: {}\na: {}", "'a' is there twice"),
        ("a: margin", "The method 'a': it should map options"),
        ("a: {seed: 1}", "'seed' is not an option of"),
        ("a: {sampler.ordr: margin}", "Did you mean sampler.order"),
        ("a: {sampler.revise_margin: 2}", "would have no effect"),
        ("a: {planner: default}", "trains nothing"),
        ("a: {correction: high_quality}", "spends every budget on correction"),
    ],
)
def test_a_wrong_method_is_named(methods, message):
    Path("methods.yaml").write_text(methods)
    with pytest.raises(RedraftError, match=message):
        run("study", "study=frontier study.path=methods.yaml task.limit=2")


@pytest.mark.parametrize(
    ("job", "options"),
    [
        ("evaluate", "task.limit=8"),
        ("train", "task.limit=4 task.train_limit=24 planner.rounds=1"),
        ("train", "planner=opening task.limit=4 planner.epochs=1"),
        ("study", "study=frontier study.budgets=[4] task.limit=2"),
        ("study", "study=main_table study.budgets=[4] task.limit=3 planner.epochs=1"),
    ],
)
def test_a_plan_writes_nothing_and_bounds_the_forward_passes(job, options, capsys, monkeypatch):
    config = compose(job, options.split())
    config.only_plans = True
    import_module(f"redraft.jobs.{config['job']}").run(config)
    planned = int(re.search(r"in all +([\d,]+)", capsys.readouterr().out)[1].replace(",", ""))
    assert not list(Path().iterdir())
    sizes, hidden = [], Gidd.hidden
    monkeypatch.setattr(
        Gidd, "hidden", lambda self, x, *a: sizes.append(len(x)) or hidden(self, x, *a)
    )
    run(job, options)
    assert planned / 4 < sum(sizes) <= planned


def test_a_plan_is_for_the_ranks_that_are_asked_for():
    done = shell(
        [*command("train", "experiment=backbone trainer.devices=8 trainer.num_nodes=2"), "--plan"]
    )
    assert all(text in done.stdout for text in ("p_uniform: 0.1", "448,000", "for 16 rank(s)"))


def test_a_wide_table_is_continued_with_its_labels():
    estimate = {"value": 0.5, "low": 0.4, "high": 0.6}
    row = {"method": "confidence, corrected twice"} | dict.fromkeys(map(str, range(8)), estimate)
    latex = to_latex({"tables": {"Accuracy": [row]}, "higher_is_better": {}})
    assert latex.count("corrected twice &") == 2 and latex.count("Accuracy (continued)") == 1
    assert latex.count("0.500") == 8
