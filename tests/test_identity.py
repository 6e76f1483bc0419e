"""Edited code gives new results or a refusal, and an edit that decides nothing costs nothing."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import GPT2, ROOT, command, run, samples, shell, values, write_jsonl, write_module

from redraft import RedraftError
from redraft.backbones import hub
from redraft.backbones.gidd import Gidd
from redraft.jobs import report
from redraft.pipeline import Pipeline
from redraft.planning.store import RolloutStore
from redraft.runs.code import read_sources_afresh
from redraft.runs.identity import identify

QUICK = "task.limit=4 metrics=none"
TRAIN = "planner=opening task.limit=6 planner.epochs=1"
PLUG_INS = """
    from redraft.decoding.correct import Corrector
    from redraft.decoding.orders import Order
    from redraft.decoding.unmask import Unmask
    from redraft.metrics import Summed
    from redraft.tasks import Arithmetic

    def value():
        from . import helper
        return helper.VALUE

    def reward(text, row):
        return value() * (len(text) % 2)

    def selector(proposal, k, alpha):
        return proposal.nll > value()

    class MyOrder(Order): ...
    class MySampler(Unmask): ...
    class MyCorrector(Corrector): ...

    class MyTask(Arithmetic):
        def grade(self, text, row):
            return value()

    class MyMetric(Summed):
        def statistics(self, texts):
            return self.table([(value(), 1) for _ in texts])
"""


def set_helper(value):
    write_module("lab.helper", f"VALUE = {value}\n")


@pytest.fixture(autouse=True)
def lab():
    """A package that passes on what its modules define, with a helper that is imported late."""
    write_module("lab.__init__", "from .parts import *\n")
    write_module("lab.parts", PLUG_INS)
    write_module("lab.plots", "COLOUR = 'red'\n")
    set_helper(1)


def stores():
    return [RolloutStore(path.parent) for path in Path("runs").rglob("store.json")]


@pytest.mark.parametrize(
    ("job", "options", "named"),
    [
        ("evaluate", "sampler.order=lab.MyOrder", "sampler.order"),
        ("evaluate", "sampler._target_=lab.MySampler", "sampler._target_"),
        ("evaluate", "correction.selector=lab.selector", "correction.selector"),
        ("evaluate", "correction._target_=lab.MyCorrector", "correction._target_"),
        ("study", "study.path=grid.yaml metrics=basic metrics.self_ppl=null", "study.plugins"),
        ("train", "task.reward=lab.reward planner.epochs=1", "task.reward"),
    ],
)
def test_an_edit_to_a_helper_is_refused_by_name_and_gets_a_new_default_folder(job, options, named):
    Path("grid.yaml").write_text("correction.selector: [lab.selector]\ncorrection.steps: 1\n")
    options = f"task.limit=4 {'metrics=none' * (job == 'evaluate')} {options}"
    run(job, f"{options} run_dir=null")
    (folder,) = Path("runs").glob("*-*")
    write_module("lab.plots", "COLOUR = 'blue'\n")
    write_module("lab.helper", '"""Documented."""\n\nVALUE = (1)  # As before.\n')
    run(job, f"{options} run_dir={folder}")
    set_helper(0.5)
    with pytest.raises(RedraftError, match=rf"(?s){named}.*code\.lab\.helper"):
        run(job, f"{options} run_dir={folder}")
    run(job, f"{options} run_dir=null")
    assert len(list(Path("runs").glob("*-*"))) == 2


def test_another_corrector_class_is_another_run():
    run("evaluate", QUICK)
    with pytest.raises(RedraftError, match=r"correction\._target_"):
        run("evaluate", f"{QUICK} correction._target_=lab.MyCorrector")


@pytest.mark.parametrize("grader", ["task._target_=lab.MyTask", "task.reward=lab.reward"])
def test_a_changed_grader_regrades_the_stored_answers(monkeypatch, grader):
    built_in = samples(run("evaluate", QUICK))
    monkeypatch.delattr(Pipeline, "draft")
    first = values(run("evaluate", f"{QUICK} {grader}"))["final/accuracy"]
    set_helper(0.5)
    assert values(run("evaluate", f"{QUICK} {grader}"))["final/accuracy"] == first / 2 > 0
    assert samples(run("evaluate", QUICK)) == built_in


def test_a_changed_reward_labels_the_stored_rollouts_again():
    run("train", f"{TRAIN} run_dir=built_in")
    (before,) = stores()
    run("train", f"{TRAIN} run_dir=reused task.reward=lab.reward")
    (reused,) = (store.entries() for store in stores() if store.path != before.path)
    run("train", f"{TRAIN} run_dir=fresh task.reward=lab.reward cache_dir=other")
    fresh = RolloutStore(*Path("other/rollouts").iterdir()).entries()
    assert {k: e.labels.tolist() for k, e in reused.items()} == {
        k: e.labels.tolist() for k, e in fresh.items()
    }
    assert sum(e.forwards for e in reused.values()) < sum(e.forwards for e in fresh.values()) / 2


def test_scorers_are_no_part_of_decodings_identity(monkeypatch):
    mine = "task.limit=4 run_dir=null +metrics.mine._target_=lab.MyMetric"
    run("evaluate", f"{QUICK} run_dir=null")
    monkeypatch.delattr(Pipeline, "draft")
    (folder,) = run("evaluate", mine).glob("evaluate-*")
    first = values(folder)
    set_helper(0.5)
    run("evaluate", f"{mine} metrics.self_ppl.points=2")
    assert (first["final/mine"], values(folder)["final/mine"]) == (1, 0.5)
    assert values(folder)["final/self_ppl"] != first["final/self_ppl"]
    monkeypatch.setattr(Gidd, "hidden", None)  # The first scores are still there.
    run("evaluate", mine)
    assert values(folder)["final/self_ppl"] == first["final/self_ppl"]


def test_a_scorers_model_counts_by_its_files_and_not_by_its_commit():
    for commit in "ab":
        shutil.copytree(
            hub.locate(GPT2),
            f"snapshots/{commit}",
            symlinks=False,
            copy_function=lambda a, b: os.symlink(Path(a).resolve(), b),
        )
        scorer = f"{{_target_: redraft.metrics.GenerativePerplexity, model: snapshots/{commit}}}"
        run("evaluate", f"{QUICK} '+metrics.gen_ppl={scorer}'")
    assert len(list(Path("run/scores").iterdir())) == 1


def test_a_run_that_only_graded_takes_metrics_later():
    rows = [{"question": "1 +2 ?", "answer": 3, "draft": "Carefully: +2 =3 so 3"}]
    options = f"task.path={write_jsonl('a.jsonl', rows)} correction=none"
    run("evaluate", f"{options} metrics=none")
    later = values(run("evaluate", options))
    assert later == values(run("evaluate", f"{options} run_dir=at_once"))
    assert later["final/entropy"] == pytest.approx(1.6094, abs=1e-4)


def test_a_file_that_a_plug_in_is_given_counts_by_its_content():
    write_module("listed", "def reward(text, row, path):\n    return float(open(path).read())\n")
    for value in (0.25, 0.75):
        Path("value.txt").write_text(str(value))
        folder = run("evaluate", f"{QUICK} task.reward=listed.reward +task.reward.path=value.txt")
        assert values(folder)["final/accuracy"] == value


def test_objects_from_python_count_by_what_they_hold():
    def scaled(factor):
        return lambda text, row: factor

    rewards = [scaled(1), scaled(1), scaled(0.5), lambda text, row: 1, lambda text, row: 0]
    read_sources_afresh()
    first, *others = (identify(reward=reward) for reward in rewards)
    assert others[0] == first and len({str(identity) for identity in others}) == 4


def test_an_edit_to_redraft_itself_counts_where_it_decides():
    shutil.copytree(ROOT / "redraft", "copy/redraft", ignore=shutil.ignore_patterns("__pycache__"))
    env = os.environ | {"PYTHONPATH": "copy", "PYTHONDONTWRITEBYTECODE": "1"}

    def edit(*names):
        for name in names:
            with open(f"copy/redraft/{name}.py", "a") as file:
                file.write("EDITED = True\n")

    def both(folder):
        script = "from support import run\n"
        script += (
            f"run('train', '{TRAIN} run_dir={folder}')\nrun('evaluate', '{QUICK} correction=none')"
        )
        tests = env | {"PYTHONPATH": f"copy:{ROOT / 'tests'}"}
        return shell([sys.executable, "-c", script], env=tests).stderr

    both("first")
    edit(
        "planning/network", "planning/planner", "decoding/selectors", "metrics/bleu", "tasks/gsm8k"
    )
    edit(
        "report/page", "runs/stage", "studies/grid", "backbones/llada", "lightning_modules/planner"
    )
    said = both("second")
    assert "Reusing the cached rollouts of 6" in said and "4 of 4 are decoded already" in said
    edit("decoding/orders")
    refusal = shell(command("evaluate", f"{QUICK} correction=none"), code=1, env=env).stderr
    assert "code.redraft.decoding.orders" in refusal and len(refusal.splitlines()) == 2
    assert "Reusing" not in shell(command("train", f"{TRAIN} run_dir=third"), env=env).stderr


def test_records_that_no_manifest_vouches_for_are_never_adopted():
    parts = Path("run/.samples.parts")
    rows = (
        run("evaluate", f"{QUICK} run_dir=other seed=1 sampler.steps=1") / "samples.jsonl"
    ).read_text()
    parts.mkdir(parents=True)
    (parts / "left.jsonl").write_text(rows + "\n")
    assert samples(run("evaluate", QUICK)) == samples(run("evaluate", f"{QUICK} run_dir=clean"))


@pytest.mark.parametrize("name", ["corrected.txt", "report.html"])
def test_an_edited_output_stays(name):
    Path("notes.txt").write_text("so 3\n")
    options = "task=text task.path=notes.txt correction=careful"
    (path := run("evaluate", f"{options} metrics=none") / name).write_text("mine")
    with pytest.warns(UserWarning, match=f"{name} is not as Redraft wrote it"):
        assert "bleu" in values(run("evaluate", options))
    assert path.read_text() == "mine"
    path.unlink()
    assert "so" in (run("evaluate", options) / name).read_text()


@pytest.mark.parametrize("name", ["metrics.json", "config.yaml", "samples.jsonl"])
def test_an_edited_file_that_results_rest_on_is_refused(name):
    path = run("evaluate", QUICK) / name
    path.write_text(
        edited := path.read_text().replace("1", "0", 1)
        if name != "samples.jsonl"
        else path.read_text().replace("?", "!")
    )
    with pytest.raises(RedraftError, match=f"{name} was edited"):
        run("evaluate", f"{QUICK} task.reward=lab.reward")
    assert path.read_text() == edited


@pytest.mark.parametrize("runs", [1, 2])
def test_a_report_replaces_only_an_unedited_page_of_ours(runs):
    folders, page = [run("evaluate", QUICK)] * runs, Path("index.html")
    for _ in range(2):
        report.run(folders, page)
    for text in (
        page.read_text().replace("<body", "<body id=mine").replace("<h1", "<h1 id=mine"),
        "<p>Mine",
    ):
        page.write_text(text)
        with pytest.raises(RedraftError, match="not a page as Redraft wrote it"):
            report.run(folders, page)
        assert page.read_text() == text
