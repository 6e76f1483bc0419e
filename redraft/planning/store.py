"""Rollouts on disk: one safetensors shard a batch, read back one prompt at a time."""

import json
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from redraft.errors import RedraftError
from redraft.planning.rollouts import Rollouts
from redraft.storage import read_versioned, write_bytes, write_versioned


class Entry(NamedTuple):
    """A stored prompt: where its hidden states lie, and its labelled openings."""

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


class RolloutStore:
    """A folder of rollouts that all share the settings in its ``store.json``."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def create(self, settings: Mapping[str, Any]) -> None:
        if not (self.path / "store.json").exists():
            write_versioned(self.path / "store.json", {"settings": settings})

    def append(self, rollouts: Rollouts) -> None:
        tensors = {k: v.contiguous() for k, v in vars(rollouts).items() if isinstance(v, Tensor)}
        metadata = {
            "fingerprints": json.dumps(rollouts.fingerprints),
            "length": str(rollouts.length),
        }
        write_bytes(self.path / f"{uuid.uuid4().hex}.safetensors", save(tensors, metadata))

    def entries(self) -> dict[str, Entry]:
        """Every stored prompt, by its example's fingerprint."""
        read_versioned(self.path / "store.json")
        entries = {}
        for path in sorted(self.path.glob("*.safetensors")):
            try:
                with safe_open(path, "pt") as shard:
                    metadata = shard.metadata()
                    names = ("openings", "labels", "forwards")
                    openings, labels, forwards = (shard.get_tensor(name).clone() for name in names)
            except SafetensorError as error:
                raise RedraftError(
                    f"{path} is damaged. Delete it, and it is collected again."
                ) from error
            for row, fingerprint in enumerate(json.loads(metadata["fingerprints"])):
                run = ~labels[row].isnan()
                entries[fingerprint] = Entry(
                    path,
                    row,
                    int(metadata["length"]),
                    openings[row, run],
                    labels[row, run],
                    int(forwards[row]),
                )
        return entries
