"""What several test files share."""

import json
import shlex
import socket
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass, field
from importlib import import_module, invalidate_caches
from pathlib import Path

import pytest
import torch

from redraft import load_backbone
from redraft.backbones.base import Backbone, select
from redraft.config import compose
from redraft.decoding.frame import Frame
from redraft.decoding.state import State
from redraft.diffusion.sampling import Streams

ROOT = Path(__file__).parents[1]
GOLDEN = ROOT / "tests" / "golden"
CASES = ROOT / "tests" / "cases"
ROBERTA = "FacebookAI/roberta-base"
GPT2 = "openai-community/gpt2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PUBLIC_DATA = ROOT.parent / "shared" / "data"
needs_public_data = pytest.mark.skipif(
    not PUBLIC_DATA.is_dir(), reason="no copy of the public data sets beside the checkout"
)


def _arguments(options):
    given = shlex.split(options)
    defaults = ["logger=none", "run_dir=run", "trainer.accelerator=cpu"]
    return [
        d for d in defaults if not any(g.startswith(d.split("=")[0] + "=") for g in given)
    ] + given


def run(job, options="", origin=None):
    """Run a job in this process, and return its folder."""
    config = compose(job, _arguments(options), origin)
    import_module(f"redraft.jobs.{config['job']}").run(config)
    return Path(config["run_dir"] or "runs")


def command(job, options=""):
    return [sys.executable, "-m", "redraft", job, *_arguments(options)]


def shell(arguments, code=0, **options):
    done = subprocess.run(
        arguments, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=500, **options
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def samples(folder):
    return read_jsonl(folder / "samples.jsonl")


def values(folder):
    return {
        name: m["value"] for name, m in json.loads((folder / "metrics.json").read_text()).items()
    }


def frame_of(backbone, prompts, length):
    ids = [str(index) for index in range(len(prompts))]
    return Frame.around(backbone, ids, prompts, [length] * len(prompts), Streams.of(0, ids))


def state_of(backbone, prompts, window, total=1):
    """A state that holds ``[B, L]`` windows after prompts of ids, all of it editable."""
    frame, masked = frame_of(backbone, prompts, window.shape[1]), window == backbone.noise.mask_id
    return State.start(frame, window, masked, torch.ones_like(masked), total)


def denoised(sampler, backbone, prompts):
    """The last state of a sampler that starts from masks, after prompts of ids."""
    length, steps = sampler.shape
    masks = torch.full((len(prompts), length), backbone.noise.mask_id)
    return last(sampler.run(backbone, sampler.scheduled(state_of(backbone, prompts, masks, steps))))


def write_module(name, code):
    """A user's module in the working folder, which the next import reads anew."""
    path = Path(*name.split(".")).with_suffix(".py")
    path.parent.mkdir(exist_ok=True)
    path.write_text(textwrap.dedent(code))
    forget_local_modules()


def forget_local_modules():
    for name, module in list(sys.modules.items()):
        if Path(vars(module).get("__file__") or "/").is_relative_to(Path.cwd()):
            del sys.modules[name]
    invalidate_caches()


def last(steps):
    return list(steps)[-1]


@dataclass(eq=False)
class Scripted(Backbone):
    """Gives ``script[position]`` as logits whatever it reads, and counts what it is asked."""

    script: torch.Tensor = None
    batches: list = field(default_factory=list)
    head_rows: int = 0

    @classmethod
    def saying(cls, script, like="llada", **changes):
        real = load_backbone(GOLDEN / like)
        names = ("network", "head", "codec", "noise", "max_length", "defaults", "folder")
        return cls(**{name: getattr(real, name) for name in names} | changes, script=script)

    def hidden(self, tokens, t=None, attention_mask=None, at=None):
        self.batches.append(len(tokens))
        return select(self.script[: tokens.shape[1]].expand(len(tokens), -1, -1), at)

    def logits(self, hidden):
        self.head_rows += len(hidden)
        return hidden.clone()


def script(*positions, vocabulary=272):
    """One ``{id: logit}`` a position. All other ids are all but impossible."""
    table = torch.full((len(positions), vocabulary), -30.0)
    for row, logits in zip(table, positions, strict=True):
        row[list(logits)] = torch.tensor(list(logits.values()), dtype=torch.float)
    return table


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
