"""Whole jobs on the bundled backbone: sharing in studies, ranks, and scale."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.features import Row
from benchmarks.timing import DEVICE, DTYPE, command, seconds
from redraft import Pipeline
from redraft.config import compose, instantiate
from redraft.decoding.correct import Corrector
from redraft.decoding.unmask import Unmask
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


def grid(root: Path) -> Iterator[Row]:
    """Decoding alone, with drafts made once in both cases."""
    pipeline, examples = (
        Pipeline.from_pretrained("mini", batch_size=256),
        Arithmetic(limit=8).examples(),
    )
    backbone = pipeline.backbone
    start = Start(
        Unmask(), Corrector(), 0, backbone.noise, backbone.codec.end_ids, lambda *_: NotImplemented
    )
    settings = instantiate("study", compose("study", [])["study"]).settings(start)
    shared = seconds(lambda: list(decode(pipeline, settings, examples)))
    drafts = pipeline.draft(examples)
    separate = sum(
        seconds(partial(pipeline.revise, examples, drafts, s.corrector)) for s in settings
    )
    yield {"work": "136 settings, as snapshots", "texts": 8, "Python, s": shared}
    yield {"work": "136 settings, one run each", "texts": 8, "Python, s": separate}


def ranks(root: Path) -> Iterator[Row]:
    for count in (2, 8000):
        for devices in (1, 2):
            line = (
                f"evaluate logger=none metrics=none trainer=cpu_ddp trainer.devices={devices} "
                f"task.limit={count}"
            )
            yield {
                "work": f"{devices} rank(s) of one thread",
                "texts": count,
                "command, s": command(line, 1).seconds,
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
