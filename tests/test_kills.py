"""SIGKILL at random moments of each stage. Forking from a warm server keeps each start short."""

import multiprocessing
import random
import time
from pathlib import Path

import pytest
from safetensors.torch import load_file
from support import run, samples, values, wait_until

from redraft.datamodules import corpus
from redraft.planning.store import RolloutStore

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["redraft.jobs.evaluate", "redraft.jobs.planner", "redraft.backbones.gidd"]
)


def kill_five_times(job, options, progress, rng):
    """Each kill comes a random while after ``progress`` has moved, so it lands inside the stage."""
    for _ in range(5):
        before = progress()
        process = CONTEXT.Process(
            target=run, args=(job, f"{options} batch_size={rng.randint(2, 5)}")
        )
        process.start()
        wait_until(
            lambda process=process, before=before: progress() != before or not process.is_alive()
        )
        time.sleep(rng.random() * 0.05)
        process.kill()
        process.join()
        assert process.exitcode == -9


def test_kills_while_decoding_and_scoring():
    options, rng = (
        "task.limit=150 sampler.temperature=1 metrics.self_ppl.points=8",
        random.Random(0),
    )
    for parts in ("run/.samples.parts/*", "run/scores/.self_ppl-*.parts/*"):

        def written(parts=parts):
            return sum(path.stat().st_size for path in Path().glob(parts))

        kill_five_times("evaluate", options, written, rng)
        assert written()
    resumed, unbroken = run("evaluate", options), run("evaluate", f"{options} run_dir=unbroken")
    assert samples(resumed) == samples(unbroken)
    assert values(resumed) == pytest.approx(values(unbroken), rel=1e-5, abs=1e-5)


def test_kills_during_rollouts_and_training():
    options, rng = (
        "planner=opening task.limit=10 task.train_limit=60 planner.epochs=25",
        random.Random(1),
    )
    kill_five_times(
        "train", options, lambda: len(list(Path("runs").rglob("[!.]*.safetensors"))), rng
    )
    checkpoint = Path("run/checkpoint.safetensors")
    assert not checkpoint.exists()
    kill_five_times(
        "train", options, lambda: checkpoint.exists() and checkpoint.stat().st_mtime_ns, rng
    )
    assert not Path("run/planner").exists()
    resumed = run("train", options)
    (store,) = Path("runs/cache/rollouts").iterdir()
    assert sum(len(load_file(shard)["labels"]) for shard in store.glob("*.safetensors")) == 60
    unbroken = run("train", f"{options} run_dir=unbroken")
    assert (resumed / "planner/model.safetensors").read_bytes() == (
        unbroken / "planner/model.safetensors"
    ).read_bytes()
    run("train", f"{options} run_dir=fresh cache_dir=fresh-cache planner.epochs=1")
    (fresh,) = Path("fresh-cache/rollouts").iterdir()
    labels = [
        {key: e.labels.tolist() for key, e in RolloutStore(path).entries().items()}
        for path in (store, fresh)
    ]
    assert labels[0] == labels[1]


def test_backbone_training_resumes_to_the_same_weights(monkeypatch):
    options = "experiment=backbone model.steps=25 model.layers=1 model.width=16 batch_size=4"
    monkeypatch.setattr(corpus, "STEPS_PER_EPOCH", 10)
    batch, steps = corpus.CorpusDataModule.batch, []

    def dying(self, step, held_out):
        steps.extend([step] * (not held_out))
        if len(steps) == 15 and not held_out:
            raise OSError("the machine went away")
        return batch(self, step, held_out)

    monkeypatch.setattr(corpus.CorpusDataModule, "batch", dying)
    with pytest.raises(OSError, match="went away"):
        run("train", options)
    resumed = (run("train", options) / "backbone/model.safetensors").read_bytes()
    assert steps[15:] == list(range(10, 25))
    assert (
        resumed
        == (run("train", f"{options} run_dir=whole") / "backbone/model.safetensors").read_bytes()
    )
