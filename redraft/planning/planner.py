"""What every trained planner has: the backbone that it reads, and a folder."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

from safetensors import SafetensorError
from safetensors.torch import load_file
from safetensors.torch import save as serialize
from torch import Tensor

from redraft.decoding.orders import Order
from redraft.decoding.unmask import Unmask
from redraft.errors import RedraftError
from redraft.storage import read_versioned, write_bytes, write_versioned

FORMAT_VERSION = 2
# Version 1 knew openings alone, and named no kind.
_KINDS = {"opening": "opening_planner.OpeningPlanner", "step": "step_planner.StepPlanner"}


def planner_folder(path: str | Path) -> Path:
    """The folder of a planner, given that folder or the run that holds it."""
    path = Path(path).expanduser()
    for folder in (path, path / "planner"):
        if (folder / "planner.json").is_file():
            return folder
    raise RedraftError(
        f"planner.path: there is no planner in {path}. Train one with `redraft train`."
    )


@dataclass(frozen=True, kw_only=True)
class Planner(Order, ABC):
    """An order that has learned from a backbone's hidden states.

    Attributes:
        backbone: the ``name`` and ``fingerprint`` of that model.
        training: notes on how it was made, and hashes of the ``problems`` that it learned from.
    """

    backbone: tuple[str, str]
    training: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    kind: ClassVar[str]

    @abstractmethod
    def applied_to(self, sampler: Unmask) -> Unmask:
        """The sampler with this planner in it."""

    @abstractmethod
    def stored(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Its part of ``planner.json``, and its weights."""

    @classmethod
    @abstractmethod
    def restored(cls, saved: dict[str, Any], weights: dict[str, Tensor], **common: Any) -> Self:
        """The inverse of ``stored``. ``common`` are the fields of this class."""

    def check(self, fingerprint: str, length: int | None = None) -> None:
        """Refuse another backbone than that of training."""
        name, trained_on = self.backbone
        if fingerprint != trained_on:
            raise RedraftError(
                f"This planner was trained on the backbone '{name}' (files {trained_on[:8]}), "
                f"and cannot read another one (files {fingerprint[:8]})."
            )

    def save(self, folder: str | Path) -> None:
        """Write ``planner.json`` and ``model.safetensors``, which ``load`` opens."""
        folder = Path(folder).expanduser()
        if (folder / "model.safetensors").exists() and not (folder / "planner.json").exists():
            raise RedraftError(f"{folder} holds a model that is no planner. Choose another folder.")
        (own, weights), (name, fingerprint) = self.stored(), self.backbone
        description = {"kind": self.kind, "backbone": {"name": name, "fingerprint": fingerprint}}
        write_versioned(
            folder / "planner.json", FORMAT_VERSION, description | own | {"training": self.training}
        )
        write_bytes(folder / "model.safetensors", serialize(weights))

    @staticmethod
    def load(path: str | Path) -> "Planner":
        """The planner, of either kind, in a folder or in the run folder that trained it."""
        folder = planner_folder(path)
        saved = read_versioned(folder / "planner.json", FORMAT_VERSION)
        try:
            module, name = _KINDS[saved.get("kind", "opening")].split(".")
            cls = getattr(import_module(f"{__package__}.{module}"), name)
            backbone = saved["backbone"]["name"], saved["backbone"]["fingerprint"]
            weights = load_file(folder / "model.safetensors")
            return cls.restored(saved, weights, backbone=backbone, training=saved["training"])
        except (KeyError, OSError, RuntimeError, SafetensorError, TypeError, ValueError) as error:
            raise RedraftError(f"The planner in {folder} is damaged: {error}") from error
