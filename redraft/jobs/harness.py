"""What the options of lm-evaluation-harness, and of its tasks, mean for a pipeline."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import distributed

from redraft.config import compose
from redraft.decoding.sampler import Sampler
from redraft.errors import RedraftError, no_such_option
from redraft.jobs import inert
from redraft.jobs.parts import Parts
from redraft.pipeline import Pipeline
from redraft.settings import checked

_GROUPS = ("backbone", "sampler", "planner", "correction", "seed", "experiment")
_GENERATION_OPTIONS = ("until", "do_sample", "temperature", "top_p", "max_gen_toks")


def own_device(name: str) -> torch.device:
    """This rank's. Under torchrun or accelerate, it joins the others first."""
    found = "cuda" if torch.cuda.is_available() else "cpu"
    name = found if name == "auto" else name
    if (kind := name.partition(":")[0]) not in ("cpu", found):
        raise RedraftError(
            f"The device is '{name}', and PyTorch finds no such GPU. Use cpu or auto."
        )
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return torch.device(name)
    if not distributed.is_initialized():
        distributed.init_process_group("gloo")  # Only counts and results pass between ranks.
    return torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if kind == "cuda" else kind)


def pipeline_of(options: Mapping[str, Any], device: torch.device) -> Pipeline:
    """From the options of ``redraft evaluate``, with no correction unless one is named."""
    for name in (name for name in options if name.partition(".")[0] not in _GROUPS):
        raise no_such_option(name, [*_GROUPS, "pretrained", "draws"])
    words = [f"{name}={x if isinstance(x, str) else json.dumps(x)}" for name, x in options.items()]
    config = compose("evaluate", words + ["correction=none"] * ("correction" not in options))
    config.pop("needs_file", None)  # The harness brings the texts.
    parts = Parts(config)
    idle = [inert.of_sampler(parts.sampler, parts.checkpoint), inert.of_training(config, None)]
    idle += [inert.of_corrector(parts.corrector, parts.checkpoint)] if parts.corrector else []
    inert.refuse(config, *idle, inert.of_planner(parts.planner))
    return parts.pipeline(device)


def for_task(sampler: Sampler, options: Mapping[str, Any]) -> Sampler:
    """With a task's generation options, where the sampler sets none of its own."""
    for name in options.keys() - _GENERATION_OPTIONS:
        raise RedraftError(
            f"The generation option '{name}' is not supported, only "
            f"{', '.join(_GENERATION_OPTIONS)}."
        )
    samples = options.get("do_sample", bool(options.get("temperature")))
    drawing = {"temperature": options.get("temperature", 1.0), "top_p": options.get("top_p", 1.0)}
    changes: dict[str, Any] = {"length": sampler.length or options.get("max_gen_toks")}
    if hasattr(sampler, "temperature"):
        if sampler.temperature is None and options.keys() & {"do_sample", "temperature"}:
            changes["temperature"] = drawing["temperature"] if samples else 0.0
        if getattr(sampler, "top_p", None) == 1:
            changes["top_p"] = drawing["top_p"]
    elif samples and set(drawing.values()) != {1}:
        raise RedraftError(
            "The task sets a temperature or a top_p, and this sampler takes neither."
        )
    with checked("sampler"):
        return replace(sampler, **changes)
