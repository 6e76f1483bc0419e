import errno
import json
import os
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from support import GOLDEN, run, samples, values, write_jsonl

from redraft import RedraftError
from redraft.backbones import Checkpoint
from redraft.config import CONFIGS, compose
from redraft.jobs.parts import Parts
from redraft.pipeline import Pipeline
from redraft.plugins import instantiate
from redraft.runs.watchdog import Watchdog

QUICK = "task.limit=9 metrics=none"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_default_run(capsys):
    folder = run("evaluate", "task.limit=100")
    assert {"config.yaml", "manifest.json", "samples.jsonl", "metrics.json", "report.html"} <= set(
        os.listdir(folder)
    )
    rows, result = samples(folder), values(folder)
    assert [row["id"] for row in rows] == [str(n) for n in range(1, 101)]
    assert {"prompt", "draft", "text", "draft_tokens", "tokens", "reward", "forwards"} <= rows[
        0
    ].keys()
    assert result["final/accuracy"] == pytest.approx(sum(row["reward"] for row in rows) / 100)
    assert result["change/accuracy"] > 0.2 and result["final/self_ppl"] < result["draft/self_ppl"]
    changed = sum(
        a != b for row in rows for a, b in zip(row["tokens"], row["draft_tokens"], strict=True)
    )
    assert result["changed_tokens"] == pytest.approx(changed / 100) and result["bleu"] < 100
    assert all(
        m["low"] <= m["value"] <= m["high"]
        for m in json.loads((folder / "metrics.json").read_text()).values()
    )
    assert "before" in capsys.readouterr().out


def test_grading_loads_no_model(monkeypatch):
    monkeypatch.delattr(Checkpoint, "load")
    rows = [
        {"puzzle": "0034341200434321", "solution": "1234341221434321", "draft": f"<answer>{grid}"}
        for grid in ("2134341212434321", "12")
    ]
    result = values(
        run(
            "evaluate",
            f"experiment=llada_sudoku task.path={write_jsonl('a.jsonl', rows)} "
            "correction=none metrics=none",
        )
    )
    assert (result["final/accuracy"], result["final/solved"], result["forwards"]) == (0.75, 0.5, 0)


def test_a_wrong_file_is_refused_before_any_model_is_looked_for():
    Path("a.csv").write_text("question\nq\n")
    with pytest.raises(RedraftError, match="'answer' is missing"):
        run("evaluate", "backbone.path=./nowhere task=gsm8k task.path=a.csv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("sampler.step=3", "Did you mean sampler.steps"),
        ("task=gsm9k", "Choose from: arithmetic"),
        ("sampler.steps=0", "sampler.steps is 0"),
        ("sampler.steps=many", "sampler.steps is 'many'"),
        ("sampler.order=best", "sampler.order is 'best'; give confidence"),
        ("correction.selector=no.such", "cannot import 'no.such'"),
        ("correction.temperature=-1", "correction.temperature is -1"),
        ("metrics.self_ppl.points=0", "metrics.self_ppl.points is 0"),
        ("batch_size=0", "batch_size is 0"),
        ("trainer.devices=0", "trainer.devices"),
        ("task.path=absent.jsonl", "absent.jsonl does not exist"),
        ("backbone.path=./absent", "does not exist"),
        ("backbone.dtype=int3", "backbone.dtype"),
        ("planner=default", "planner.path=FOLDER"),
        ("planner=default planner.path=.", "there is no planner in"),
        ("experiment=repair", "task.path=FILE"),
        ("sampler.length=99", "exceed the 36 positions"),
        ("sampler.cache=dual", "takes any attention pattern"),
        ("steps", "not of the form name=value"),
        ("seed=[1", "Cannot read the options"),
    ],
)
def test_a_mistake_gets_a_short_message(options, message):
    with pytest.raises(RedraftError, match=message) as raised:
        run("evaluate", options)
    assert len(str(raised.value)) < 300


def test_a_run_that_failed_at_once_does_not_block_its_folder():
    with pytest.raises(RedraftError):
        run("evaluate", f"{QUICK} sampler.length=99")
    assert len(samples(run("evaluate", QUICK))) == 9


@pytest.mark.parametrize(
    "path",
    sorted(p for p in CONFIGS.glob("*/*.yaml") if p.parent.name != "sweeps"),
    ids=lambda p: f"{p.parent.name}={p.stem}",
)
def test_every_shipped_config_builds(path):
    job = "train" if path.stem == "backbone" else "study"
    config = compose(job, [f"{path.parent.name}={path.stem}", "task.path=a.txt"])
    assert Parts(config).sampler
    for name, node in config.get("metrics", {}).items():
        needs = {"backbone": None} if name.startswith("self_") else {}
        assert instantiate(name, node, **needs).name == name
    assert job == "train" or instantiate("study", config["study"])


def test_option_text_stays_text():
    text = "${oc.env:HOME}, {question} [a=b]"
    assert compose("evaluate", [f"task.prompt={text}"])["task"]["prompt"] == text


def test_a_second_start_does_no_work_and_may_add_metrics(monkeypatch):
    first = samples(run("evaluate", QUICK))
    monkeypatch.delattr(Pipeline, "draft")
    assert "bleu" in values(run("evaluate", "task.limit=9 batch_size=2"))
    assert "bleu" in values(folder := run("evaluate", QUICK)) and samples(folder) == first


def test_the_default_folder_is_named_after_the_settings():
    for options in ("seed=0", "seed=0 batch_size=2", "seed=1"):
        run("evaluate", f"{QUICK} run_dir=null {options}")
    assert len(list(Path("runs").glob("evaluate-*"))) == 2


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("seed=1", "seed: 0 -> 1"),
        ("correction.k=2", "correction.k: 1 -> 2"),
        (f"backbone.path={GOLDEN}/gidd", "backbone.files"),
        ("", "task.path"),
    ],
)
def test_other_settings_are_refused_and_nothing_is_overwritten(change, named):
    options = f"task.path={write_jsonl('a.jsonl', [{'question': '1 +2 ?', 'answer': 3}])}"
    before = contents(folder := run("evaluate", options))
    write_jsonl("a.jsonl", [{"question": "1 +2 ?", "answer": 3 if change else 4}])
    with pytest.raises(RedraftError, match=named):
        run("evaluate", f"{options} {change}")
    assert {p: c for p, c in contents(folder).items() if ".ranks" not in p.parts} == {
        p: c for p, c in before.items() if ".ranks" not in p.parts
    }


def test_a_users_own_folder_is_not_overwritten():
    Path("config.yaml").write_text("mine")
    with pytest.raises(RedraftError, match="not a run folder"):
        run("evaluate", f"{QUICK} run_dir=.")
    assert Path("config.yaml").read_text() == "mine"


def test_two_processes_cannot_write_one_folder():
    other = Watchdog(Path("run"), rank=1, world_size=2, prints=False)
    other.lock()
    with pytest.raises(RedraftError, match="Another process is writing"):
        run("evaluate", QUICK)
    other.leave()
    assert len(samples(run("evaluate", QUICK))) == 9


@pytest.mark.parametrize("failing", range(1, 14))
def test_a_full_disk_loses_nothing(monkeypatch, failing):
    options = "task.limit=6 batch_size=3 metrics.self_ppl=null metrics.self_accuracy=null"
    calls, sync = [], os.fsync

    def full(descriptor):
        calls.append(descriptor)
        if len(calls) == failing:
            with suppress(OSError):  # A file that is open for reading cannot be torn.
                os.ftruncate(descriptor, os.fstat(descriptor).st_size - 9)
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    with monkeypatch.context() as patch, pytest.raises((OSError, RedraftError), match="No space"):
        patch.setattr(os, "fsync", full)
        run("evaluate", options)
    resumed, unbroken = run("evaluate", options), run("evaluate", f"{options} run_dir=unbroken")
    assert samples(resumed) == samples(unbroken) and values(resumed) == values(unbroken)


def test_running_out_of_memory_halves_the_batch(monkeypatch):
    expected, draft, sizes = samples(run("evaluate", f"{QUICK} run_dir=plain")), Pipeline.draft, []

    def cramped(self, examples):
        sizes.append(len(examples))
        if len(examples) > 2:
            raise torch.OutOfMemoryError
        return draft(self, examples)

    monkeypatch.setattr(Pipeline, "draft", cramped)
    assert samples(run("evaluate", f"{QUICK} batch_size=8")) == expected
    assert sizes == [9, 4, 2, 2, 2, 2, 1]
