import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import ROOT, command, run, shell
from wandb.proto.wandb_internal_pb2 import Record
from wandb.sdk.launch.sweeps.utils import create_sweep_command, create_sweep_command_args

from redraft.config import CONFIGS, compose

PRIVATE = "Zanzibar"


def records(path):
    """A .wandb file is a LevelDB log: 32 kB blocks of fragments, each with a 7-byte header."""
    data, offset, pending = path.read_bytes(), 7, b""
    while offset + 7 <= len(data):
        if (left := 32768 - offset % 32768) < 7:
            offset += left
            continue
        size, kind = int.from_bytes(data[offset + 4 : offset + 6], "little"), data[offset + 6]
        pending, offset = pending + data[offset + 7 : offset + 7 + size], offset + 7 + size
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def logged(path):
    """The last value under each name, which is what W&B puts in a run's summary."""
    items = (item for record in records(path) for item in record.history.item)
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def trial(name, pick, *more):
    """The command line that W&B's agent would run."""
    sweep = yaml.safe_load((CONFIGS / "sweeps" / f"{name}.yaml").read_text())
    chosen = {
        k: {"value": p["values"][pick] if "values" in p else p["min"]}
        for k, p in sweep["parameters"].items()
    }
    macros = {
        "${env}": [],
        "${interpreter}": [sys.executable],
        "${program}": [str(ROOT / sweep["program"])],
    }
    macros["${args_no_hyphens}"] = create_sweep_command_args({"args": chosen})["args_no_hyphens"]
    words = [
        word for item in create_sweep_command(sweep["command"]) for word in macros.get(item, [item])
    ]
    return [*words, *more], sweep["metric"]["name"]


def test_a_correction_trial_on_two_ranks_is_one_run():
    arguments, metric = trial("correction", -1, "task.limit=5", "trainer=cpu_ddp", "metrics=none")
    shell(arguments, env=os.environ | {"WANDB_RUN_ID": "trial1"})
    (log,) = Path("runs").rglob("*.wandb")
    (stored,) = Path("runs").glob("*/metrics.json")
    assert log.name == "run-trial1.wandb"
    assert logged(log)[metric] == json.loads(stored.read_text())[metric]["value"]


def test_parallel_planner_trials_collect_rollouts_once():
    trials = [
        trial("planner", pick, "task.limit=4", "task.train_limit=150", "planner.rounds=1")
        for pick in (0, -1)
    ]
    agents = [subprocess.Popen(arguments) for arguments, _ in trials]
    assert [agent.wait() for agent in agents] == [0, 0]
    logs = list(Path("runs").rglob("*.wandb"))
    assert len(logs) == 2 and all(
        {trials[0][1], "val/accuracy", "train/bce", "test/planner_lead"} <= logged(log).keys()
        for log in logs
    )
    (store,) = Path("runs/cache/trajectories").iterdir()
    assert len(list(store.glob("*.safetensors"))) == 4


def test_with_no_login_it_runs_offline_and_says_so_once(tmp_path):
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("WANDB", "NETRC"))
    }
    done = shell(
        command("evaluate", "task.limit=3 logger=wandb"), env=env | {"HOME": str(tmp_path)}
    )
    lines = [line for line in done.stderr.splitlines() if line.strip() and "%|" not in line]
    assert len(lines) == 1 and lines[0].startswith("W&B is offline (no login)")


@pytest.mark.parametrize("table", [0, 5])
def test_texts_reach_wandb_only_on_request(table):
    Path("a.jsonl").write_text(json.dumps({"draft": PRIVATE, "prompt": "p"}))
    options = (
        f"task=text task.path=a.jsonl 'task.prompt={PRIVATE} {{prompt}}' correction=none "
        "metrics=none"
    )
    folder = run("evaluate", f"{options} logger=wandb logger.samples={table}") / "wandb"
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files and any(PRIVATE.encode() in path.read_bytes() for path in files) == bool(table)


def test_a_sweeps_none_is_null():
    assert compose("evaluate", ["sampler.block_length=None"])["sampler"]["block_length"] is None


def test_a_restart_continues_its_run_in_the_users_project():
    for _ in range(2):
        options = "task.limit=1 metrics=none logger=wandb"
        shell(command("evaluate", options), env=os.environ | {"WANDB_PROJECT": "mine"})
    logs = list(Path("run").glob("wandb/offline-*/*.wandb"))
    runs = [record.run for log in logs for record in records(log) if record.HasField("run")]
    assert len(logs) == 2 and {(r.run_id, r.project) for r in runs} == {(runs[0].run_id, "mine")}


def test_a_login_that_wandb_saved_is_found(tmp_path):
    """The login is stored by wandb's own code, and ``init`` is a mock: nothing is sent."""
    Path("logged_in.py").write_text(
        "from pathlib import Path\n"
        "from unittest.mock import patch\n"
        "import wandb\n"
        "from wandb.sdk.lib import wbauth\n"
        "from redraft.runs.options import Tracking\n"
        "from redraft.runs.tracking import Tracker\n"
        "wbauth.write_netrc_auth(host=wandb.Settings().base_url, api_key='a' * 40)\n"
        "with patch('wandb.init') as init:\n"
        "    Tracker(Tracking(kind='wandb'), Path('run'), {'job': 'evaluate'}, True)\n"
        "print(*(init.call_args.kwargs[name] for name in ('mode', 'resume', 'project')))\n"
    )
    env = {k: v for k, v in os.environ.items() if k not in ("WANDB_MODE", "WANDB_API_KEY", "NETRC")}
    done = shell([sys.executable, "logged_in.py"], env=env | {"HOME": str(tmp_path)})
    assert done.stdout.split() == ["None", "allow", "redraft"]
