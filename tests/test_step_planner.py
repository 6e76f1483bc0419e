"""The planner that chooses at every step."""

import json
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
import torch
from lightning import Trainer
from support import GOLDEN, ROOT, command, run, samples, shell, values, write_module

import redraft
from redraft import Pipeline, RedraftError
from redraft.datamodules import TrajectoriesDataModule
from redraft.decoding.unmask import Unmask
from redraft.lightning_modules import StepPlannerModule
from redraft.planning.observation import FEATURES, Observation, state_size
from redraft.planning.planner import Planner
from redraft.planning.recipe import StepRecipe
from redraft.planning.step_network import StepArchitecture, StepNetwork
from redraft.planning.step_planner import StepPlanner
from redraft.planning.trajectories import explore
from redraft.planning.trajectory_store import TrajectoryStore
from redraft.runs import rounds
from redraft.tasks import Arithmetic

SMALL = "task.limit=6 task.train_limit=40 planner.rounds=2 planner.prompts=12"


def network_of(size, spread=0.0):
    torch.manual_seed(0)
    network = StepNetwork(StepArchitecture(width=8), size).requires_grad_(False)
    for weight in network.parameters():
        weight += spread * torch.randn_like(weight)
    return network


def planner_of(backbone, spread=0.0, **base):
    base = {"base": "confidence", "threshold": None, "eos_anneal": 3.0, "steps": 99} | base
    name = "", backbone.checkpoint.fingerprint
    return StepPlanner(network=network_of(state_size(backbone), spread), backbone=name, **base)


def checksum(examples, texts):
    return [sum(map(ord, text)) % 97 / 97 for text in texts]


def test_draws_follow_the_probabilities_that_training_uses():
    network, eligible = network_of(3, spread=0.15), torch.tensor([[True, True, False, True, True]])
    rank, places = torch.tensor([[2, 0, 4, 3, 1]]), torch.tensor([[0, 1, 2, 3, 5]])
    states = torch.randn(1, 5, 3), torch.randn(1, 5, FEATURES)
    seen = Observation(*states, rank, eligible, places, torch.tensor([2]))
    sets = torch.tensor([s for s in product((False, True), repeat=5) if not s[2]])
    chances = network.log_probability(seen.rows(torch.zeros(16).long()), sets).exp()
    drawn = network.choose(seen.rows(torch.zeros(20_000).long()), torch.rand(20_000, 5))
    assert chances.sum() == pytest.approx(1, abs=1e-5)
    assert torch.allclose((drawn[:, None] == sets).all(-1).float().mean(0), chances, atol=0.012)


@pytest.mark.parametrize("base", [{}, {"base": "spaced"}, {"threshold": 0.4}])
def test_an_untrained_planner_is_its_base_order(mini, base):
    examples, planner = Arithmetic(limit=12).examples(), planner_of(mini, **base)
    schedule = "single" if planner.threshold else "even"
    plain = Unmask(order=planner.base, threshold=planner.threshold, schedule=schedule)
    for same in (planner, replace(planner, network=None)):
        assert Pipeline(mini, same.applied_to(Unmask())).run(examples) == Pipeline(mini, plain).run(
            examples
        )


@pytest.mark.parametrize("name", ["gidd", "llada", "dream"])
def test_it_trains_on_every_family_with_blocks_and_no_batch_matters(golden, name):
    backbone, sampler = golden[name], Unmask(length=8, steps=4, block_length=4)
    Path("rows.csv").write_text("question,answer\n" + "".join(f"q{'x' * n},1\n" for n in range(8)))
    task = Arithmetic(path="rows.csv", reward=lambda text, _: checksum(None, [text])[0])
    recipe = StepRecipe(rounds=1, budgets=[4])
    assert redraft.train_planner(Pipeline(backbone, sampler), task, recipe).training["forwards"]
    planned = Pipeline(backbone, planner_of(backbone, 0.3).applied_to(sampler))
    records = planned.run(task.examples())
    assert records == replace(planned, batch_size=1).run(task.examples())
    assert all(max(r.revealed_at[:4]) < min(r.revealed_at[4:]) for r in records)


def test_with_more_steps_than_in_training_nothing_piles_up_for_the_last(mini):
    planner = planner_of(mini, steps=3)
    planner.network.score.bias -= 9
    (record,) = Pipeline(mini, planner.applied_to(Unmask(steps=12))).generate("3 +4 *2 ?")
    assert sorted(record.revealed_at) == [step // 2 for step in range(24)]


def test_trajectories_share_forward_passes_and_store_what_was_chosen(mini):
    planner, examples, sequences = planner_of(mini, 0.1), Arithmetic(limit=3).examples(), []
    sampler = planner.applied_to(Unmask()).resolved(mini)
    with mini.network.register_forward_pre_hook(lambda _, x: sequences.append(len(x[0]))):
        found = explore(mini, sampler, examples, 0, checksum, 6, 1)
    assert sum(prompt.forwards for prompt in found) == sum(sequences) <= 3 * (1 + 6 * 4)
    assert explore(mini, sampler, examples[1:2], 0, checksum, 6, 1)[0].rewards == found[1].rewards
    (store := TrajectoryStore("store")).describe({}, {})
    store.append(found)
    data = TrajectoriesDataModule(list(store.entries().values()), batch_size=3)
    seen, chosen, _, before = data.collate([0, 1, 2]).decisions
    assert torch.allclose(planner.network.log_probability(seen, chosen), before, atol=1e-4)
    trainer = Trainer(accelerator="cpu", max_epochs=20, logger=False)
    trainer.fit(StepPlannerModule.continuing(planner), data)
    assert trainer.callback_metrics["train/bce"] < 0.66
    assert StepPlannerModule.load_from_checkpoint(
        trainer.checkpoint_callback.best_model_path
    ).planner()


def test_training_lifts_a_weak_base_order_at_every_budget():
    options = "task.limit=100 task.train_limit=400 planner.rounds=3 planner.prompts=100"
    folder = run("train", f"{options} sampler.order=spaced sampler.threshold=0.99 logger=csv")
    result = values(folder)
    assert result["test/planner_gain"] > 0.3 and result["train/forwards"] < 12_000
    assert result["test/planner_lead"] == pytest.approx(
        result["test/planner"] - result["test/best_heuristic"]
    )
    assert result["test/best_heuristic"] > result["test/confidence"] + 0.2
    (table,) = json.loads((folder / "findings.json").read_text())["tables"].values()
    assert [row["forwards"] for row in table] == [3, 4, 5]
    for name in ("default", "opening", "paper"):
        used = f"planner={name} planner.path={folder} sampler.threshold=0.99 correction=none"
        answers = samples(run("evaluate", f"task.limit=100 {used} metrics=none run_dir={name}"))
        assert [row["tokens"] for row in answers] == [row["tokens"] for row in samples(folder)]
    for options, message in {
        "sampler.order=margin": "trained on top of sampler.order=spaced",
        "planner=opening planner.candidates=4": "from no pool",
        f"backbone.path={GOLDEN}/gidd": "trained on the backbone",
    }.items():
        with pytest.raises(RedraftError, match=message):
            run("evaluate", f"planner.path={folder} {options} run_dir=refused")


def test_a_planner_that_is_worse_is_not_exported(monkeypatch, capsys):
    def spoiled(self, planner, *_):
        network = network_of(64)
        network.score.bias += 99
        return replace(planner, network=network)

    monkeypatch.setattr(rounds.Rounds, "_fit", spoiled)
    folder = run("train", f"{SMALL} planner.budgets=[5]")
    assert Planner.load(folder).network is None and values(folder)["test/planner"] > 0.8
    assert "so that order is exported in the planner's place" in capsys.readouterr().err


def test_a_users_order_is_a_base_that_no_folder_names():
    write_module("mine", "from redraft.decoding.orders import Margin\nclass Mine(Margin): pass")
    folder = run("train", f"{SMALL} sampler.order=mine.Mine")
    assert "mine" not in (folder / "planner/planner.json").read_text()
    options = f"planner.path={folder} task.limit=6 correction=none metrics=none run_dir=used"
    with pytest.raises(RedraftError, match="your own sampler"):
        run("evaluate", options)
    assert samples(run("evaluate", f"{options} sampler.order=mine.Mine")) == samples(folder)


def test_rounds_resume_and_give_the_same_planner(monkeypatch):
    whole, explore_round = (
        run("train", f"{SMALL} run_dir=whole cache_dir=other"),
        rounds.Rounds.explore,
    )
    with monkeypatch.context() as patch:
        patch.setattr(
            rounds.Rounds, "explore", lambda *a: explore_round(*a) if a[-1] == 1 else 1 / 0
        )
        with pytest.raises(ZeroDivisionError):
            run("train", SMALL)
    first = {path: path.stat().st_mtime_ns for path in Path("runs/cache").rglob("*.safetensors")}
    assert values(run("train", SMALL)) == values(whole)
    assert first and all(path.stat().st_mtime_ns == stamp for path, stamp in first.items())
    weights = [
        Path(folder, "rounds/2/planner/model.safetensors").read_bytes()
        for folder in ("run", "whole")
    ]
    assert weights[0] == weights[1]


def test_rounds_run_on_two_ranks():
    shell(command("train", f"{SMALL} trainer=cpu_ddp"))
    alone = run("train", f"{SMALL} run_dir=alone cache_dir=other")
    first = [(Path(folder) / "rounds/validation-0.jsonl").read_text() for folder in ("run", alone)]
    assert first[0] == first[1] and Planner.load("run/rounds/2").network
    assert values(Path("run"))["test/best_heuristic"] == values(alone)["test/best_heuristic"]


@pytest.mark.parametrize("name", ["default", "opening", "paper"])
def test_a_version_1_planner_works_under_any_name(name):
    folder = shutil.copytree(ROOT / "tests/stored/v1/planner", "old")
    options = "task.limit=30 correction=none metrics=none"
    planned = samples(run("evaluate", f"{options} planner={name} planner.path={folder}"))
    assert planned != samples(run("evaluate", f"{options} run_dir=plain"))


def test_a_stored_step_planner_chooses_as_it_did():
    folder = ROOT / "tests/stored/v2"
    expected = json.loads((folder / "planner_choice.json").read_text())
    (record,) = Pipeline.from_pretrained(planner=folder / "planner").generate(expected["prompt"])
    assert record.revealed_at == expected["revealed_at"]


def test_the_store_of_an_8b_model_stays_under_20_gb(mini):
    sampler = planner_of(mini).applied_to(Unmask()).resolved(mini)
    (found,) = explore(mini, sampler, Arithmetic(limit=1).examples(), 0, checksum, 4, 1)
    size = sum(x[0].nbytes for x in found.decisions.tensors().values()) / 24 + 2 * (128 - 64)
    recipe = StepRecipe()
    steps = sum(recipe.budgets_around(32)) / 3
    assert size * 256 * steps * recipe.trajectories * recipe.prompts * recipe.rounds < 20e9
