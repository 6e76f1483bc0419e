"""Rollouts on disk: one safetensors shard a batch, read back one prompt at a time."""

import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from redraft.errors import RedraftError
from redraft.planning.rollouts import Rollout
from redraft.storage import read_versioned, write_bytes, write_versioned

FORMAT_VERSION = 2


class Entry(NamedTuple):
    """A stored prompt: where its hidden states lie, its ``[C, K]`` openings and ``[C]`` labels."""

    shard: Path
    row: int
    length: int
    openings: Tensor
    labels: Tensor
    forwards: int

    def hidden(self) -> Tensor:
        """``[W, D]``. The shard is closed again, so memory does not grow with the store."""
        with safe_open(self.shard, "pt") as shard:
            return shard.get_slice("hidden")[self.row].clone()


class TrainingSet(NamedTuple):
    """What a planner is fitted to.

    Attributes:
        prompts: each entry's prompt, so that a repeated one falls on one side of a split.
        backbone: the name and the fingerprint of the model whose states these are.
        sampler: the settings that finished the openings, for the record.
        problems: the hashes of what was asked, so that an evaluation can leave those out.
    """

    entries: list[Entry]
    prompts: list[str]
    backbone: tuple[str, str]
    sampler: dict[str, Any]
    problems: Sequence[str] = ()


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """A shard, for reading."""
    try:
        with safe_open(path, "pt") as shard:
            yield shard
    except SafetensorError as error:
        raise RedraftError(f"{path} is damaged. Delete it, and it is collected again.") from error


class Shards(ABC):
    """A folder of safetensors files that all share the settings in its ``store.json``."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    @property
    def description(self) -> dict[str, Any]:
        """``store.json``."""
        return read_versioned(self.path / "store.json", FORMAT_VERSION)

    def describe(self, settings: Mapping[str, Any], reward: Mapping[str, Any]) -> None:
        """Say what decides the answers, and what their labels."""
        content = {"settings": settings, "reward": reward}
        write_versioned(self.path / "store.json", FORMAT_VERSION, content)

    @abstractmethod
    def entries(self) -> Mapping[str, Any]:
        """Every stored prompt, by its example's fingerprint."""

    def keys(self) -> set[str]:
        """The examples that need no more work."""
        return set(self.entries())

    def merge(self, keys: Iterable[str]) -> None:
        """Check that these examples are all there. The shards stay as they are."""
        if not self.keys().issuperset(keys):
            raise RedraftError(f"Rollouts are missing from {self.path}. Do all ranks share it?")


class RolloutStore(Shards):
    """The labelled openings of prompts."""

    def append(self, rollouts: Sequence[Rollout]) -> None:
        """Store a batch, all of it or none. An opening that was not run gets the label NaN."""
        size = len(rollouts[0].openings)
        tensors = {
            "hidden": torch.stack([r.hidden for r in rollouts]),
            "openings": torch.stack([r.openings for r in rollouts]),
            "labels": torch.tensor([(r.labels + [torch.nan] * size)[:size] for r in rollouts]),
            "forwards": torch.tensor([r.forwards for r in rollouts]),
        }
        metadata = {
            "fingerprints": json.dumps([r.fingerprint for r in rollouts]),
            "answers": json.dumps({r.question: r.answers for r in rollouts}),
            "length": str(rollouts[0].length),
        }
        write_bytes(self.path / f"{uuid.uuid4().hex}.safetensors", save(tensors, metadata))

    def entries(self) -> dict[str, Entry]:
        """Every stored prompt, by its example's fingerprint."""
        entries = {}
        for path in sorted(self.path.glob("*.safetensors")) if self.description else ():
            with opened(path) as shard:
                metadata, names = shard.metadata(), ("openings", "labels", "forwards")
                openings, labels, forwards = (shard.get_tensor(name).clone() for name in names)
            for row, fingerprint in enumerate(json.loads(metadata["fingerprints"])):
                run = ~labels[row].isnan()
                labelled = openings[row, run], labels[row, run], int(forwards[row])
                entries[fingerprint] = Entry(path, row, int(metadata["length"]), *labelled)
        return entries

    def answers(self) -> dict[str, list[str]]:
        """The texts of every stored prompt, by ``question_of`` its example. Format 1 kept none."""
        answers = {}
        for path in self.path.glob("*.safetensors"):
            with opened(path) as shard:
                answers.update(json.loads(shard.metadata().get("answers", "{}")))
        return answers
