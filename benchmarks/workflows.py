"""Whole jobs on the bundled backbone: sharing in studies, ranks, and scale."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.features import Row
from benchmarks.timing import command, seconds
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
            line = f"evaluate logger=none metrics=none trainer=cpu_ddp trainer.devices={devices} task.limit={count}"
            yield {
                "work": f"{devices} rank(s) of one thread",
                "texts": count,
                "command, s": command(line, 1).seconds,
            }


def scale(root: Path) -> Iterator[Row]:
    cheap = "sampler.steps=1 correction.steps=1 metrics.self_ppl=null metrics.self_accuracy=null logger=none"
    for count in (1000, 10_000, 100_000):
        run = command(f"evaluate {cheap} task.limit={count}")
        yield {
            "work": "decode, correct, score, report",
            "texts": count,
            "command, s": run.seconds,
            "peak, MB": run.peak_megabytes,
        }
