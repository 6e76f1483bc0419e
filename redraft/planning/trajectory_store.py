"""Trajectories on disk: one safetensors shard a batch, read back one prompt at a time."""

import json
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from safetensors.torch import save

from redraft.planning.store import Shards, opened
from redraft.planning.trajectories import Decisions, Trajectories
from redraft.storage import write_bytes


class Explored(NamedTuple):
    """A stored prompt. One whose rewards all agree ``teaches`` nothing, and has no decisions."""

    shard: Path
    row: int
    rewards: list[float]
    forwards: int
    teaches: bool

    def decisions(self) -> Decisions:
        """The shard is closed again, so memory does not grow with the store."""
        with opened(self.shard) as shard:
            own = (key for key in shard.keys() if key.startswith(f"{self.row}."))  # noqa: SIM118
            return Decisions.of(
                {key.partition(".")[2]: shard.get_tensor(key).clone() for key in own}
            )


class TrajectoryStore(Shards):
    """One round's trajectories."""

    def append(self, prompts: Sequence[Trajectories]) -> None:
        """Store a batch, all of it or none."""
        tensors = {
            f"{row}.{name}": tensor.contiguous()
            for row, prompt in enumerate(prompts)
            for name, tensor in (prompt.decisions.tensors() if prompt.decisions else {}).items()
        }
        rows = [(p.fingerprint, p.rewards, p.forwards, p.decisions is not None) for p in prompts]
        content = save(tensors, {"prompts": json.dumps(rows)})
        write_bytes(self.path / f"{uuid.uuid4().hex}.safetensors", content)

    def entries(self) -> dict[str, Explored]:
        entries: dict[str, Explored] = {}
        for path in sorted(self.path.glob("*.safetensors")) if self.description else ():
            with opened(path) as shard:
                rows = enumerate(json.loads(shard.metadata()["prompts"]))
            entries |= {key: Explored(path, row, *rest) for row, (key, *rest) in rows}
        return entries
