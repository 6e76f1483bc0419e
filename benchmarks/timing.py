"""Clocks, and the matmul floor that times are held against."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn

from benchmarks.checkpoints import Shape
from redraft.backbones import Backbone
from redraft.backbones.cpu import pack_linear_layers

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPE = "bfloat16" if DEVICE == "cuda" else "float32"


class Finished(NamedTuple):
    seconds: float
    peak_megabytes: float


def seconds(action: Callable[[], Any]) -> float:
    started = time.perf_counter()
    action()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started


def command(line: str, threads: int | None = None) -> Finished:
    """Run ``redraft LINE`` in an empty folder, from the start of Python to its exit."""
    env = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        arguments = [sys.executable, "-m", "redraft", *shlex.split(line)]
        process = subprocess.Popen(arguments, cwd=folder, env=env, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise RuntimeError(f"redraft {line} failed:\n{log.read()}")
        return Finished(time.perf_counter() - started, usage.ru_maxrss / 1024)


@torch.inference_mode()
def matmul_rate() -> float:
    """The best FLOP/s of a large product, with the default kernel or ours."""
    size, options = (
        8192 if DEVICE == "cuda" else 2048,
        {"device": DEVICE, "dtype": getattr(torch, DTYPE)},
    )
    inputs, layers = (
        torch.randn(size, size, **options),
        [nn.Linear(size, size, **options) for _ in range(2)],
    )
    pack_linear_layers(layers[1])
    return 2 * size**3 / min(seconds(partial(layer, inputs)) for layer in layers * 8)


@contextmanager
def counting_flops(backbone: Backbone, shape: Shape) -> Iterator[list[float]]:
    """The FLOPs of every forward pass in full, and of the head on the rows that it was given."""
    flops: list[float] = []
    longest = 0

    def network(_: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        nonlocal longest  # A cached pass attends to more positions than it is given.
        longest = max(longest, inputs[0].shape[1])
        flops.append(shape.flops(inputs[0].numel(), longest, 0))

    def head(_: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        flops.append(shape.flops(0, 0, len(inputs[0])))

    with (
        backbone.network.register_forward_pre_hook(network),
        backbone.head.register_forward_pre_hook(head),
    ):
        yield flops
