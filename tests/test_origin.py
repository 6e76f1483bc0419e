"""``--from RUN``."""

import sys
from pathlib import Path

import pytest
import yaml
from support import run, samples, shell, values, write_module

from redraft import RedraftError
from redraft.config import compose

FIRST = "task.limit=3 sampler.steps=7 correction=balanced metrics=none run_dir=first"
NOISY = """
    from pathlib import Path
    from redraft.decoding.orders import Random as Mine
    Path("it_ran").touch()
"""


def test_a_run_starts_from_anothers_options_and_what_is_typed_wins():
    first = run("evaluate", FIRST)
    assert samples(run("evaluate", origin=first)) == samples(first)
    config = compose("evaluate", ["sampler.length=22", "correction=nll_dynamic"], first)
    assert (config["sampler"]["steps"], config["sampler"]["length"], config["run_dir"]) == (
        7,
        22,
        None,
    )
    assert config["correction"] == compose("evaluate", ["correction=nll_dynamic"])["correction"]
    repair = compose("evaluate", ["experiment=repair"], first)
    assert "roberta" in repair["backbone"]["path"] and repair["sampler"]["steps"] == 7


def test_the_flag_may_stand_among_the_options():
    run("evaluate", FIRST)
    words = ["evaluate", "seed=4", "--from", "first", "correction.k=3", "--show"]
    shown = yaml.safe_load(shell([sys.executable, "-m", "redraft", *words]).stdout)
    assert (shown["seed"], shown["correction"]["k"], shown["sampler"]["steps"]) == (4, 3, 7)


def test_evaluating_from_a_training_run_uses_its_planner(trained):
    result = values(run("evaluate", "metrics=none correction=none", origin=trained))
    assert result["final/accuracy"] == values(trained)["test/planner"]


def test_training_from_a_backbones_run_trains_a_backbone():
    first = run(
        "train", "experiment=backbone model.steps=2 model.layers=1 batch_size=2 run_dir=first"
    )
    config = compose("train", ["model.steps=3"], first)
    assert (config["job"], config["model"]["layers"], config["model"]["steps"]) == (
        "backbone",
        1,
        3,
    )


@pytest.mark.parametrize(
    ("job", "group", "options"),
    [
        ("evaluate", "sampler", {"order": "noisy.Mine"}),
        (
            "evaluate",
            "sampler",
            {"order": {"_target_": "random", "draw": {"_target_": "noisy.Mine"}}},
        ),
        ("evaluate", "task", {"reward": "noisy.Mine"}),
        ("evaluate", "correction", {"_target_": "noisy.Mine"}),
        ("evaluate", "metrics", {"mine": {"_target_": "noisy.Mine"}}),
        ("evaluate", "trainer", {"callbacks": [{"_target_": "noisy.Mine"}]}),
        (
            "evaluate",
            "trainer",
            {"plugins": [{"_target_": "redraft.tasks.Text", "reward": "noisy.Mine"}]},
        ),
        (
            "evaluate",
            "metrics",
            {"judge": {"_target_": "redraft.metrics.Judge", "url": "https://example.org"}},
        ),
        ("study", "study", {"blocks": [{"correction.selector": ["nll", "noisy.Mine"]}]}),
        ("study", "study", {"path": "grid.yaml"}),
    ],
)
def test_code_that_only_the_folder_names_is_not_run(job, group, options):
    write_module("noisy", NOISY)
    Path("grid.yaml").write_text("sampler: {order: noisy.Mine}")
    config = compose(job, [])
    config[group] |= options
    Path("config.yaml").write_text(yaml.safe_dump(dict(config)))
    with pytest.raises(RedraftError, match="type it again"):
        compose(job, [], Path())
    assert not Path("it_ran").exists()


def test_a_plug_in_that_is_typed_again_keeps_its_parameters():
    write_module("noisy", NOISY)
    first = run("evaluate", f"{FIRST} sampler.order=noisy.Mine +sampler.order.draw=5")
    with pytest.raises(RedraftError) as refusal:
        run("evaluate", origin=first)
    typed = str(refusal.value).rpartition(": ")[2]
    for options in (typed, "sampler.order=noisy.Mine run_dir=again"):
        assert samples(run("evaluate", options, origin=first)) == samples(first)
    assert compose("evaluate", ["sampler.order=margin"], first)["sampler"]["order"] == "margin"


def test_a_folder_that_is_no_run_is_refused():
    with pytest.raises(RedraftError, match="--from: cannot read"):
        compose("evaluate", [], Path("nowhere"))
