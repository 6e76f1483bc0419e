"""The modules, data modules and callbacks in a user's own Trainer, and ours with their options."""

import json
import sys
from pathlib import Path

import pytest
import torch
from lightning import Callback, Trainer
from support import GOLDEN, read_jsonl, run, samples, shell, values, write_module

import redraft
from redraft import Pipeline, RedraftError
from redraft.callbacks import ExportBest, RecordWriter
from redraft.datamodules import CorpusDataModule, PromptsDataModule, RolloutsDataModule, corpus
from redraft.decoding.correct import Corrector
from redraft.lightning_modules import BackboneModule, DecodingModule, PlannerModule
from redraft.planning.planner import Planner
from redraft.runs.journal import Journal
from redraft.tasks import Arithmetic
from redraft.tasks.corpus import BackboneRecipe, arithmetic_corpus

SMALL = BackboneRecipe(width=8, layers=1, heads=2)
SMALL_OPTIONS = "experiment=backbone model.width=8 model.layers=1 model.heads=2 batch_size=2"
QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False}


class Watcher(Callback):
    def __init__(self):
        self.batches, self.scores = [], []

    def on_train_batch_start(self, trainer, module, batch, index):
        self.batches.append(str(batch[0].tolist()))

    def on_validation_end(self, trainer, module):
        if not trainer.sanity_checking:
            self.scores.append(float(trainer.callback_metrics["val/elbo"]))


@pytest.fixture
def short_epochs(monkeypatch):
    monkeypatch.setattr(corpus, "STEPS_PER_EPOCH", 10)


@pytest.fixture(scope="module")
def rollouts(mini, tmp_path_factory):
    return redraft.collect_rollouts(
        Pipeline(mini), Arithmetic(limit=20), tmp_path_factory.mktemp("cache")
    )


@pytest.mark.parametrize("precision", ["32-true", "64-true"])
def test_predict_returns_the_pipelines_records_in_order(mini, precision):
    task, pipeline = Arithmetic(limit=7), Pipeline(mini, corrector=Corrector())
    examples, journal = task.examples(), Journal("answers.jsonl")
    trainer = Trainer(**QUIET, precision=precision, callbacks=[RecordWriter(journal)])
    batches = trainer.predict(
        DecodingModule(pipeline, task), PromptsDataModule(examples, batch_size=3)
    )
    expected = task.graded(examples, pipeline.run(examples))
    assert [len(batch) for batch in batches] == [3, 3, 1]
    assert [record for batch in batches for record in batch] == expected
    journal.merge(example.id for example in examples)
    assert read_jsonl("answers.jsonl") == [record.to_row() for record in expected]


@pytest.mark.parametrize(("limit", "steps"), [({"max_epochs": 2}, 20), ({"max_steps": 24}, 24)])
def test_a_backbone_trains_for_as_long_as_it_is_told_on_new_batches(short_epochs, limit, steps):
    data, watcher = CorpusDataModule(arithmetic_corpus(), batch_size=2), Watcher()
    module = BackboneModule.for_data(data, SMALL)
    trainer = Trainer(**QUIET, **limit, callbacks=[watcher, ExportBest("backbone", "val/elbo")])
    trainer.fit(module, data)
    assert trainer.global_step == len(set(watcher.batches)) == steps
    assert len(watcher.scores) == -(-steps // 10)
    config = json.loads(Path("backbone/config.json").read_text())
    assert config["redraft_training"]["validation_elbo"] == min(watcher.scores)
    trainer.save_checkpoint("last.ckpt")
    BackboneModule.load_from_checkpoint("last.ckpt").export("reloaded")
    torch.testing.assert_close(
        redraft.load_backbone("reloaded").network.state_dict(), module.network.state_dict()
    )


def test_the_sanity_check_is_no_epoch(short_epochs):
    data, watcher = CorpusDataModule(arithmetic_corpus(), batch_size=2), Watcher()
    # Training lowers the ELBO, so the untrained network would be the "best" of the largest.
    export = ExportBest("backbone", "val/elbo", mode="max")
    module = BackboneModule.for_data(data, SMALL)
    trainer = Trainer(**QUIET, max_epochs=2, num_sanity_val_steps=-1, callbacks=[watcher, export])
    trainer.fit(module, data)
    assert float(export.best_model_score) == watcher.scores[0] > watcher.scores[1]
    head = redraft.load_backbone("backbone").head.weight
    assert head.abs().sum() > 0 and not torch.equal(head, module.network.output_layer.linear.weight)


def test_a_planner_trains_reloads_and_decodes(rollouts):
    data = RolloutsDataModule(rollouts)
    module, trainer = PlannerModule.for_data(data), Trainer(**QUIET, max_epochs=2)
    trainer.fit(module, data)
    assert trainer.global_step == 4
    loaded = PlannerModule.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    torch.testing.assert_close(loaded.state_dict(), module.state_dict())
    assert (
        Pipeline.from_pretrained("mini", planner=loaded.planner()).generate("1 +2 ?")[0].forwards
        == 5
    )


def test_train_planner_gives_what_the_command_does(mini):
    planner = redraft.train_planner(Pipeline(mini), Arithmetic(limit=20), max_epochs=2)
    assert not list(Path().iterdir())
    planner.save("new/folder")
    folder = run("train", "task.limit=20 planner.epochs=2")
    torch.testing.assert_close(
        Planner.load("new/folder").network.state_dict(), Planner.load(folder).network.state_dict()
    )
    Path("model.safetensors").write_text("a user's model")
    with pytest.raises(RedraftError, match="no planner"):
        planner.save(".")


def test_python_and_the_commands_share_rollouts(mini, capsys):
    redraft.collect_rollouts(Pipeline(mini), Arithmetic(limit=5), "runs/cache")
    run("train", "planner=opening task.limit=5 planner.epochs=1")
    assert "Reusing the cached rollouts of 5 prompts" in capsys.readouterr().err


def test_all_three_modules_run_under_a_users_ddp():
    Path("theirs.py").write_text("""
import json
from lightning import Trainer
import redraft
from redraft.datamodules import *
from redraft.lightning_modules import *
from redraft.planning.recipe import Recipe
from redraft.tasks import Arithmetic
from redraft.tasks.corpus import BackboneRecipe, arithmetic_corpus

def trainer(**options):
    return Trainer(accelerator="cpu", devices=2, strategy="ddp", logger=False, **options)

pipeline, found = redraft.Pipeline.from_pretrained("mini"), {}
for count in (1, 5):
    data = PromptsDataModule(Arithmetic(limit=count).examples(), batch_size=2)
    batches = trainer().predict(DecodingModule(pipeline), data) or []
    found[count] = {record.id: record.tokens for batch in batches for record in batch}
data = CorpusDataModule(arithmetic_corpus(), batch_size=4)
module = BackboneModule.for_data(data, BackboneRecipe(width=8, layers=1, heads=2))
(first := trainer(max_steps=3)).fit(module, data)
rollouts = redraft.collect_rollouts(pipeline, Arithmetic(limit=21), "cache", devices=2)
data = RolloutsDataModule(rollouts)
planner = PlannerModule.for_data(data)
(second := trainer(max_epochs=1)).fit(planner, data)
trained = redraft.train_planner(pipeline, Arithmetic(limit=9), Recipe(epochs=1), devices=2).network
found["weights"] = [sum(p.sum().item() for p in m.parameters()) for m in (module, planner, trained)]
found["validation"] = float(second.callback_metrics["val/bce"])
open(f"{first.global_rank}.json", "w").write(json.dumps(found))
""")
    shell([sys.executable, "theirs.py"])
    first, second = (json.loads(Path(f"{rank}.json").read_text()) for rank in (0, 1))
    assert (list(first["1"]), list(second["1"]), list(second["5"])) == (["1"], [], ["2", "4"])
    alone = Pipeline.from_pretrained("mini").run(Arithmetic(limit=5).examples())
    assert first["5"] | second["5"] == {record.id: record.tokens for record in alone}
    assert (first["weights"], first["validation"]) == (second["weights"], second["validation"])


def test_a_pipeline_survives_the_pickling_of_a_spawned_rank(roberta):
    import pickle

    copy = pickle.loads(pickle.dumps(DecodingModule(Pipeline(roberta)))).pipeline
    assert copy.correct("It is a Senate day.") == Pipeline(roberta).correct("It is a Senate day.")


def test_trainer_options_reach_lightning(short_epochs):
    write_module(
        "spy",
        """
        from pathlib import Path
        from lightning import Callback

        class Spy(Callback):
            def __init__(self, file):
                self.file = Path(file)

            def on_train_end(self, trainer, module):
                self.file.write_text(f"{trainer.global_step} {next(module.parameters()).dtype}")

            def on_predict_batch_end(self, trainer, module, records, *_):
                self.file.write_text(records[0].prompt)
    """,
    )
    spy = "{_target_: spy.Spy, file: seen}"
    saver = "{_target_: lightning.pytorch.callbacks.ModelCheckpoint, dirpath: theirs, "
    saver += "every_n_train_steps: 5}"
    options = f"trainer.max_epochs=2 +trainer.precision=64-true 'trainer.callbacks=[{spy},{saver}]'"
    run("train", f"{SMALL_OPTIONS} {options}")
    assert Path("seen").read_text() == "20 torch.float64"
    assert BackboneModule.load_from_checkpoint(*Path("theirs").iterdir())
    with pytest.raises(RedraftError, match="trainer"):
        run("train", f"{SMALL_OPTIONS} trainer.max_epochs=3")
    folder = run("evaluate", f"task.limit=1 metrics=none run_dir=other 'trainer.callbacks=[{spy}]'")
    assert Path("seen").read_text() == samples(folder)[0]["prompt"]


@pytest.mark.parametrize("precision", ["bf16-mixed", "64-true"])
@pytest.mark.parametrize("planner", ["opening", "default planner.rounds=1 task.train_limit=8"])
def test_a_planner_trains_in_another_precision(precision, planner):
    options = f"planner={planner} task.limit=2 planner.epochs=1"
    folder = run("train", f"{options} +trainer.precision={precision}")
    assert 0 <= values(folder)["test/planner"] <= 1


def test_autocast_is_part_of_what_decides_a_decoding():
    options = f"backbone.path={GOLDEN}/llada task=text task.limit=1 sampler.length=4 metrics=none"
    run("evaluate", f"{options} trainer.precision=bf16-mixed")
    with pytest.raises(RedraftError, match="bf16-mixed"):
        run("evaluate", options)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("trainer.max_epoch=1", "Did you mean trainer.max_epochs"),
        ("trainer.precision=7", "trainer: Precision"),
        ("trainer.precision=bf16-true", "Use backbone.dtype"),
        ("trainer.limit_predict_batches=1", "Use task.limit"),
        ("trainer.strategy=ddp_spawn", "cannot spawn"),
    ],
)
def test_a_trainer_option_that_cannot_work_is_refused(option, message):
    with pytest.raises(RedraftError, match=message):
        run("evaluate", option)
    assert not Path("run").exists()
