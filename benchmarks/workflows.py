"""Whole jobs on the bundled backbone: sharing in studies, ranks, and scale."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import mean, median

from benchmarks.features import Row
from benchmarks.timing import DEVICE, DTYPE, command, seconds
from redraft import Pipeline
from redraft.config import compose
from redraft.decoding.ancestral import Ancestral
from redraft.decoding.correct import Corrector
from redraft.decoding.unmask import Unmask
from redraft.plugins import instantiate
from redraft.studies.base import Start
from redraft.studies.setting import decode
from redraft.tasks import Arithmetic


def commands(root: Path) -> Iterator[Row]:
    yield {
        "work": "redraft --help",
        "command, s": median(command("--help").seconds for _ in range(9)),
    }
    for line in ("evaluate", "train planner=default"):
        yield {"work": f"redraft {line}", "command, s": command(line).seconds}


def contention(root: Path) -> Iterator[Row]:
    """Training beside as many busy programs as there are cores, which leave it half of them."""
    busy = [
        subprocess.Popen([sys.executable, "-c", "while True: pass"])
        for _ in range(os.cpu_count() or 1)
    ]
    try:
        yield {
            "work": "redraft train, on busy cores",
            "command, s": command("train planner=default").seconds,
        }
    finally:
        for program in busy:
            program.kill()


def grid(root: Path) -> Iterator[Row]:
    """Decoding alone, after 128 denoising steps as in the paper."""
    pipeline, examples = Pipeline.from_pretrained("mini"), Arithmetic(limit=4).examples()
    noise, end_ids = pipeline.backbone.noise, pipeline.backbone.codec.end_ids
    start = Start(Ancestral(steps=128), Corrector(), 0, noise, end_ids, lambda *_: NotImplemented)
    settings = instantiate("study", compose("study", [])["study"]).settings(start)
    shared = seconds(lambda: list(decode(pipeline, settings, examples)))
    separate = seconds(lambda: [list(decode(pipeline, [s], examples)) for s in settings])
    yield {"work": "136 settings, as one study", "texts": 4, "Python, s": shared}
    yield {"work": "136 settings, one run each", "texts": 4, "Python, s": separate}


def ranks(root: Path) -> Iterator[Row]:
    """Medians of three turns. With two examples, the command is all start-up."""

    def timed(count: int, devices: int) -> float:
        options = f"trainer=cpu_ddp trainer.devices={devices} task.limit={count}"
        return command(f"evaluate logger=none metrics=none {options}", threads=1).seconds

    cases = [(count, devices) for count in (2, 4000) for devices in (1, 2)]
    turns = [[timed(*case) for case in cases] for _ in range(3)]
    for (count, devices), times in zip(cases, zip(*turns, strict=True), strict=True):
        yield {
            "work": f"{devices} rank(s) of one thread",
            "texts": count,
            "command, s": median(times),
        }


def scale(root: Path) -> Iterator[Row]:
    cheap = (
        "sampler.steps=1 correction.steps=1 metrics.self_ppl=null metrics.self_accuracy=null "
        "logger=none"
    )
    for count in (1000, 10_000, 100_000):
        run = command(f"evaluate {cheap} task.limit={count}")
        yield {
            "work": "decode, correct, score, report",
            "texts": count,
            "command, s": run.seconds,
            "peak, MB": run.peak_megabytes,
        }


def invariance(root: Path) -> Iterator[Row]:
    """How many answers change with the batch size, in the dtype of this device."""
    pipeline = Pipeline.from_pretrained(
        "mini", device=DEVICE, dtype=DTYPE, corrector=Corrector(steps=4)
    )
    examples = Arithmetic(limit=1000).examples()
    for temperature in (0.0, 1.0):
        sampler = Unmask(temperature=temperature)
        alone, *others = (
            replace(pipeline, sampler=sampler, batch_size=n).run(examples) for n in (1, 7, 256)
        )
        differing = [
            sum(a.tokens != b.tokens for a, b in zip(alone, other, strict=True)) for other in others
        ]
        yield {
            "work": f"{DTYPE}, temperature {temperature}",
            "texts": 1000,
            "differ at batch 7, 256": differing,
        }


def threshold(root: Path) -> Iterator[Row]:
    """Approximate parallel decoding against one token a step."""
    task = Arithmetic(limit=500)
    pipeline, examples = Pipeline.from_pretrained("mini", batch_size=256), task.examples()
    exact: list[int] = []
    for level in (None, 0.9, 0.5):
        started = time.perf_counter()
        records = replace(pipeline, sampler=Unmask(steps=24, threshold=level)).run(examples)
        elapsed = time.perf_counter() - started
        tokens = [id_ for record in records for id_ in record.tokens or ()]
        exact = exact or tokens
        yield {
            "work": f"threshold={level}",
            "Python, s": elapsed,
            "forwards": mean(float(record.forwards) for record in records),
            "same tokens": mean(float(a == b) for a, b in zip(tokens, exact, strict=True)),
            "accuracy": mean(task.rewards(examples, [record.text for record in records])),
        }
