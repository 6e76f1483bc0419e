"""Build the objects that a config names, and describe them for the manifest."""

import gc
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from redraft import backbones, hub
from redraft.backbones import Backbone
from redraft.config import Config, instantiate, options
from redraft.decoding.correct import Corrector
from redraft.decoding.sampler import Sampler
from redraft.decoding.unmask import Unmask
from redraft.errors import RedraftError
from redraft.hashing import digest_all
from redraft.jobs.job import Job, Options
from redraft.planning.planner import Planner, planner_folder
from redraft.planning.recipe import Recipe
from redraft.plugins import with_versions
from redraft.tasks import Example, Task

# A model of fewer bytes runs too fast to fill the processor with a small batch.
MINIATURE = 16 << 20


class LazyBackbone:
    """A backbone that is loaded when a stage first needs it, on this rank's device."""

    def __init__(self, path: str, dtype: str) -> None:
        self.path, self.dtype = path, dtype
        self._loaded: Backbone | None = None

    @cached_property
    def folder(self) -> Path:
        folder = backbones.locate(self.path)
        if not (folder / "config.json").is_file():
            raise RedraftError(f"backbone.path: {folder} has no config.json.")
        return folder

    @cached_property
    def fingerprint(self) -> str:
        return hub.fingerprint(self.folder)

    @cached_property
    def family(self) -> str:
        try:
            return backbones.family(json.loads((self.folder / "config.json").read_bytes()))
        except (ValueError, KeyError) as error:
            raise RedraftError(
                f"{self.folder / 'config.json'} is not a model's config: {error}"
            ) from error

    def precision(self, device_type: str) -> str:
        """The dtype that it will run in, as far as is known before loading."""
        own = self.dtype == "auto" and device_type != "cpu" and self.family in ("llada", "dream")
        return "checkpoint" if own else self.dtype.replace("auto", "float32")

    def batch_size(self, job: Job) -> int:
        size = sum(path.stat().st_size for path in self.folder.glob("*.safetensors"))
        return job.options.batch_size or (256 if size < MINIATURE else 16)

    def on(self, job: Job) -> Backbone:
        if self._loaded is None:
            self._loaded = backbones.load_backbone(self.folder, job.ranks.device, self.dtype)
        return self._loaded

    def release(self) -> None:
        """Free its memory for the next model."""
        if self._loaded is not None:
            self._loaded = None
            gc.collect()
            torch.cuda.empty_cache()


class Parts:
    """Everything that can be checked before a model loads is checked here."""

    def __init__(self, config: Config) -> None:
        self.config, self.options = config, Options.of(config)
        self.task: Task = instantiate("task", config["task"])
        self.backbone = LazyBackbone(str(config["backbone"]["path"]), config["backbone"]["dtype"])
        self.sampler: Sampler = instantiate("sampler", config["sampler"])
        node = config.get("correction")
        self.corrector: Corrector | None = instantiate("correction", node) if node else None
        node = config["planner"]
        self.recipe: Recipe | None = instantiate("planner", node) if "_target_" in node else None

    def unmask(self) -> Unmask:
        if not isinstance(self.sampler, Unmask):
            raise RedraftError(
                "A planner chooses which positions to reveal, so it needs sampler=unmask."
            )
        return self.sampler

    @cached_property
    def planner(self) -> Planner | None:
        """The trained planner in ``planner.path``."""
        if (path := self.config["planner"]["path"]) is None:
            return None
        planner = Planner.load(path)
        planner.check(self.backbone.fingerprint, self.sampler.length)
        if self.recipe is None:
            return planner
        return replace(planner, pool=replace(planner.pool, size=self.recipe.candidates))

    @property
    def planned(self) -> Sampler:
        """The sampler, opened by the trained planner if there is one."""
        return replace(self.unmask(), opener=self.planner) if self.planner else self.sampler

    def manifest(self, examples: Sequence[Example], uses_backbone: bool = True) -> dict[str, Any]:
        """Files enter ``settings`` by their content, so they may move but not change."""
        config, task, path = self.config, self.task, self.config["planner"]["path"]
        planner = config["planner"] | {"path": path and hub.fingerprint(planner_folder(path))}
        settings = {
            "job": config["job"],
            "seed": config["seed"],
            "task": {
                "examples (task.path, task.limit, task.prompt)": fingerprint(examples),
                "reward": task.grader_version,
            },
            "sampler": with_versions("sampler", config["sampler"]),
            "planner": options(planner),
            "correction": with_versions("correction", options(config.get("correction") or {})),
        }
        manifest = {
            "settings": settings,
            "examples": len(examples),
            "partial_credit": task.gives_partial_credit,
        }
        if not uses_backbone:
            return manifest
        backbone, dtype = self.backbone, self.backbone.precision(self.options.trainer.device_type)
        settings["backbone"] = {"files": backbone.fingerprint, "dtype": dtype}
        return manifest | {
            "backbone": {"path": backbone.path, "revision": hub.revision(backbone.folder)},
            "dtype": dtype,
            "approximate": ["self_ppl"] if backbone.family == "masked_lm" else [],
        }


def fingerprint(examples: Sequence[Example]) -> str:
    """A hash of the examples, their ids and their order."""
    return digest_all(example.id + example.fingerprint for example in examples)
