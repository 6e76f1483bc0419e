"""Real processes on loopback. Each start costs seconds, so one launch covers several cases."""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from safetensors.torch import load_file
from support import ROOT, command, free_port, run, samples, shell, values, wait_until

TWO = "trainer=cpu_ddp trainer.devices=2"
SCORED = "sampler.temperature=1 correction.temperature=1 metrics.self_ppl.points=2"


def assert_same(folder, job, options):
    alone = run(job, f"{options} run_dir={folder}-alone")
    assert samples(Path(folder)) == samples(alone)
    assert values(Path(folder)) == pytest.approx(values(alone), rel=1e-5, abs=1e-5)


def alive(run_dir):
    listing = shell(["ps", "-ww", "-eo", "pid,args"]).stdout.splitlines()
    return [int(line.split()[0]) for line in listing if f"run_dir={run_dir}" in line]


def test_fewer_and_more_examples_than_ranks():
    Path("sizes.py").write_text(
        "from redraft.config import compose\n"
        "from redraft.jobs.evaluate import run\n"
        "for size in (1, 5, 7):\n"
        f"    options = f'{SCORED} task.limit={{size}} run_dir=size{{size}} batch_size=2'\n"
        "    options += ' logger=none trainer=cpu_ddp trainer.devices=3'\n"
        "    run(compose('evaluate', options.split()))\n"
    )
    shell([sys.executable, "sizes.py"])
    for size in (1, 5, 7):
        assert_same(f"size{size}", "evaluate", f"{SCORED} task.limit={size}")


def test_a_study_under_torchrun():
    Path("grid.yaml").write_text("correction.steps: [1, 2]\nsampler.steps: [4, 5]\n")
    options = "study.path=grid.yaml task.limit=5 metrics.self_ppl=null"
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    shell([*torchrun, *command("study", options)[1:]])
    assert_same("run", "study", options)


def test_planner_training_on_two_nodes():
    options = "planner=opening task.limit=7 task.train_limit=21 planner.epochs=2 logger=csv"
    env = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    arguments = [
        sys.executable,
        ROOT / "train.py",
        *command("train", f"{options} trainer.num_nodes=2")[4:],
    ]
    with subprocess.Popen(arguments, env=env | {"NODE_RANK": "1"}) as second:
        shell(arguments, env=env | {"NODE_RANK": "0"})
    assert second.returncode == 0
    alone = run("train", f"{options} run_dir=alone cache_dir=other")
    assert [row["id"] for row in samples(Path("run"))] == list("1234567")
    assert values(Path("run"))["test/confidence"] == values(alone)["test/confidence"]
    stored = [
        sorted(
            row.nan_to_num(-1).tolist()
            for f in Path(cache).rglob("*.safetensors")
            for row in load_file(f)["labels"]
        )
        for cache in ("runs/cache", "other")
    ]
    assert stored[0] == stored[1] and len(stored[0]) == 21


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_rank_ends_the_job_and_one_rank_resumes_it(tmp_path, victim):
    options = "task.limit=300 metrics=none sampler.temperature=1 correction=none"
    folder = tmp_path / "run"
    with subprocess.Popen(
        command("evaluate", f"{options} {TWO} batch_size=1 run_dir={folder}"),
        stderr=subprocess.PIPE,
        text=True,
    ) as job:
        wait_until(lambda: len(list(folder.glob(".samples.parts/*"))) == 2)
        (child,) = set(alive(folder)) - {job.pid}
        os.kill([job.pid, child][victim], signal.SIGKILL)
        errors = job.communicate(timeout=60)[1]
    assert job.returncode != 0 and not (folder / "samples.jsonl").exists()
    assert victim == 0 or ("rank 1 stopped: it was killed" in errors and "Traceback" not in errors)
    wait_until(lambda: not alive(folder))
    run("evaluate", f"{options} run_dir={folder}")
    assert_same(folder, "evaluate", options)


def test_a_slow_rank_is_waited_for_and_a_failing_one_is_quoted():
    Path("moody.py").write_text(
        "import os, time\n"
        "def reward(text, row):\n"
        "    if os.environ['LOCAL_RANK'] == '1':\n"
        "        time.sleep(3)\n"
        "        raise ValueError('bad mood')\n"
        "    return 1\n"
    )
    done = shell(
        command("evaluate", f"task.limit=6 metrics=none task.reward=moody.reward {TWO}"), code=1
    )
    assert (
        "rank 1 stopped" in done.stderr
        and "bad mood" in done.stderr
        and "Traceback" not in done.stderr
    )
    (part,) = Path("run").glob(".samples.parts/*")
    assert part.read_text().count('"reward": 1') == 3


@pytest.mark.parametrize(
    ("sent", "code"), [(signal.SIGTERM, -signal.SIGTERM), (signal.SIGINT, 130)]
)
def test_a_signal_stops_decoding(sent, code):
    arguments = command("evaluate", "task.limit=20000 batch_size=1")
    interruptible = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(
        arguments, stderr=subprocess.PIPE, text=True, preexec_fn=interruptible
    ) as job:
        wait_until(lambda: list(Path("run").glob(".samples.parts/*")))
        job.send_signal(sent)
        assert "Traceback" not in job.communicate(timeout=30)[1]
    assert job.returncode == code


def test_a_metric_in_a_users_lightning_script_syncs_with_an_empty_rank():
    Path("theirs.py").write_text(
        "import lightning as L\n"
        "from redraft.metrics import Bleu\n"
        "class Model(L.LightningModule):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.bleu = Bleu()\n"
        "    def test_step(self, batch):\n"
        "        if self.global_rank == 1:\n"
        "            self.bleu.update(['a b c d'], ['a b c d'])\n"
        "    def on_test_epoch_end(self):\n"
        "        self.print('BLEU', round(self.bleu.compute().item()))\n"
        "L.Trainer(accelerator='cpu', devices=2, strategy='ddp', logger=False).test(Model(), [0])\n"
    )
    assert "BLEU 100" in shell([sys.executable, "theirs.py"]).stdout


def test_two_ranks_train_the_backbone_that_one_does():
    options = "experiment=backbone model.steps=5 model.layers=1 batch_size=8"
    shell(command("train", f"{options} {TWO}"))
    assert values(Path("run")) == pytest.approx(
        values(run("train", f"{options} run_dir=one")), rel=1e-3
    )
