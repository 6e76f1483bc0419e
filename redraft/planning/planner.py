"""A trained planner: the order that picks an opening, and its folder."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from safetensors.torch import save as serialize
from torch import Tensor

from redraft.decoding.orders import Order, View
from redraft.errors import RedraftError
from redraft.planning.network import Architecture, PlannerNetwork
from redraft.planning.openings import Pool, marks_of
from redraft.storage import read_versioned, write_bytes, write_versioned

FORMAT_VERSION = 1


def planner_folder(path: str | Path) -> Path:
    """The folder of a planner, given that folder or the run that holds it."""
    path = Path(path).expanduser()
    for folder in (path, path / "planner"):
        if (folder / "planner.json").is_file():
            return folder
    raise RedraftError(
        f"planner.path: there is no planner in {path}. Train one with `redraft train`."
    )


@dataclass(frozen=True)
class Planner(Order):
    """Scores a pool of openings, and takes the best.

    Attributes:
        backbone: the ``name`` and ``fingerprint`` of the model whose states it has learned.
        training: notes on how it was made, and hashes of the ``problems`` that it learned from.
    """

    network: PlannerNetwork
    pool: Pool
    backbone: tuple[str, str]
    training: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def check(self, fingerprint: str, length: int | None) -> None:
        """Refuse another backbone or window than those of training."""
        name, trained_on = self.backbone
        if fingerprint != trained_on:
            raise RedraftError(
                f"This planner was trained on the backbone '{name}' (files {trained_on[:8]}), "
                f"and cannot read another one (files {fingerprint[:8]})."
            )
        if length not in (None, self.network.length):
            raise RedraftError(
                f"This planner was trained on a window of sampler.length={self.network.length}, "
                f"not {length}."
            )

    def choose(self, view: View) -> Tensor:
        batch, length = view.eligible.shape
        self.check(view.backbone.checkpoint.fingerprint, length)
        network, device = self.network.to(view.hidden.device), view.hidden.device
        hidden = view.hidden.unflatten(0, (batch, -1))
        embedded = network.embed(hidden, torch.arange(hidden.shape[1], device=device))
        openings, rows = self.pool.openings(view), torch.arange(batch, device=device)
        scores = network.rate(embedded[rows[:, None, None], openings].flatten(0, 1))
        return marks_of(openings[rows, scores.view(batch, -1).argmax(1)], length)

    def save(self, folder: str | Path) -> None:
        """Write ``planner.json`` and ``model.safetensors``, which ``load`` opens."""
        folder = Path(folder).expanduser()
        if (folder / "model.safetensors").exists() and not (folder / "planner.json").exists():
            raise RedraftError(f"{folder} holds a model that is no planner. Choose another folder.")
        network, (name, fingerprint) = self.network, self.backbone
        description = {
            "backbone": {"name": name, "fingerprint": fingerprint},
            "hidden_size": network.hidden_size,
            "length": network.length,
            "architecture": asdict(network.architecture),
            "pool": asdict(self.pool),
            "training": self.training,
        }
        write_versioned(folder / "planner.json", FORMAT_VERSION, description)
        write_bytes(folder / "model.safetensors", serialize(network.state_dict()))

    @classmethod
    def load(cls, path: str | Path) -> "Planner":
        """The planner in a folder, or in the run folder that trained it."""
        folder = planner_folder(path)
        saved = read_versioned(folder / "planner.json", FORMAT_VERSION)
        try:
            architecture = Architecture(**saved["architecture"])
            network = PlannerNetwork(architecture, saved["hidden_size"], saved["length"])
            network.load_state_dict(load_file(folder / "model.safetensors"))
            backbone = saved["backbone"]["name"], saved["backbone"]["fingerprint"]
            network.eval().requires_grad_(False)
            return cls(network, Pool(**saved["pool"]), backbone, saved["training"])
        except (KeyError, OSError, RuntimeError, SafetensorError) as error:
            raise RedraftError(f"The planner in {folder} is damaged: {error}") from error
