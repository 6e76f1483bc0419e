"""Intervals that cover what varies, and choices that are reported on other examples."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import run, write_jsonl, write_module

from redraft.metrics import Accuracy
from redraft.metrics.intervals import Estimate, mean_of, newcombe
from redraft.report.compare import compare
from redraft.runs.folder import RunFolder
from redraft.studies import tradeoff
from redraft.studies.base import Findings, Outcome, Quality


def bounds(estimate):
    return estimate.low, estimate.high


def test_a_proportion_at_either_end_has_wilsons_interval():
    assert bounds(Accuracy().interval([0] * 40)) == pytest.approx((0, 0.0876), abs=1e-4)
    assert bounds(mean_of([[1] * 40] * 3)) == pytest.approx((0.9124, 1), abs=1e-4)
    low, high = bounds(mean_of([1] * 40) - mean_of([1] * 40))
    assert (low, high) == pytest.approx((-0.0876, 0.0876), abs=1e-4)
    assert bounds(mean_of([0.5] * 40)) == (0.5, 0.5)


def test_paired_proportions_cover_their_true_difference():
    rng, cells, covered = np.random.default_rng(0), np.array([[1, 1], [1, 0], [0, 1], [0, 0.0]]), 0
    for _ in range(1000):
        low, high = newcombe(*cells[rng.choice(4, 30, p=[0.9, 0.06, 0.01, 0.03])].T)
        covered += low <= 0.05 <= high
    assert covered >= 940


def test_the_interval_of_several_seeds_covers_their_spread():
    seeds = [np.arange(20_000) < share * 20_000 for share in (0.41, 0.47, 0.50)]
    low, high = bounds(mean_of(seeds))
    assert low < 0.425 and high > 0.49
    low, high = bounds(mean_of(seeds) - mean_of(seeds[0]))
    assert low < 0.015 and high > 0.08


@pytest.mark.parametrize("other", ["", "'task.prompt=Q: {question}'", "reversed"])
def test_two_files_of_answers_are_paired_by_example(other):
    for name, right in {"all": 4, "one": 1}.items():
        rows = [
            {"question": f"q{n}", "answer": n, "draft": str(n * (n <= right))} for n in (1, 2, 3, 4)
        ]
        options = other * (name == "one")
        write_jsonl(f"{name}.jsonl", rows[::-1] if options == "reversed" else rows)
        options = f"task.path={name}.jsonl run_dir=runs/{name} {options.removeprefix('reversed')}"
        run("evaluate", f"task=gsm8k correction=none metrics=none {options}")
    found = compare([RunFolder(Path("runs/all")), RunFolder(Path("runs/one"))])
    accuracy = found["tables"]["Comparison"][0]
    assert [accuracy[name]["value"] for name in ("all", "one", "one - all")] == [1, 0.25, -0.75]


def outcomes(*pairs):
    def exact(value):
        return Estimate(value, np.full(3, value))

    names = ("draft/accuracy", "final/accuracy", "bleu")
    return [
        Outcome({"k": k}, [], dict(zip(names, map(exact, (*pair, 95.0)), strict=True)))
        for k, pair in enumerate(pairs)
    ]


def test_the_grid_prefers_the_best_result_and_reports_it_on_other_examples():
    choosing, reporting = outcomes((0.2, 0.82), (0.9, 1.0)), outcomes((0.2, 0.9), (0.8, 0.85))
    tradeoff.add_frontier(found := Findings(), choosing, reporting, Quality("accuracy", True), 0.9)
    assert found.notes[-1].endswith("correction.k=1 (bleu 95, accuracy gain 0.650 [0.650, 0.650])")


@pytest.mark.parametrize(("higher", "steps"), [(True, 12), (False, 2)])
def test_a_study_follows_higher_is_better(higher, steps):
    write_module(
        "mine",
        f"""
        from redraft.metrics import Summed
        class Words(Summed):
            name, higher_is_better = "words", {higher}
            def statistics(self, texts):
                return self.table([(len(text.split()), 1) for text in texts])
        """,
    )
    Path("grid.yaml").write_text("sampler.steps: [5, 2, 12]\ncorrection.steps: 0")
    scorers = "+metrics.words._target_=mine.Words metrics.self_ppl=null study.quality=words"
    folder = run("study", f"study.path=grid.yaml task.limit=30 {scorers}")
    notes = json.loads((folder / "findings.json").read_text())["notes"]
    assert f"sampler.steps={steps} " in notes[-1]
