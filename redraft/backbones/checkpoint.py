"""A backbone's files: all that is known of it before it is loaded."""

import json
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import torch
from safetensors import SafetensorError

from redraft.backbones import hub
from redraft.backbones.cpu import pack_linear_layers
from redraft.errors import RedraftError
from redraft.settings import settings

if TYPE_CHECKING:
    from redraft.backbones.base import Backbone

# The module that loads each ``model_type``. Any other is tried as a masked LM.
FAMILIES = {"dit": "gidd", "llada": "llada", "Dream": "dream"}
# A model of fewer bytes runs too fast to fill the processor with a small batch.
MINIATURE_BYTES = 16 << 20


@settings
class Checkpoint:
    """The options of the ``backbone`` group.

    Attributes:
        path: a folder, a Hub id, or ``mini`` for the bundled model.
        dtype: ``auto`` is float32, except for LLaDA and Dream on a GPU, which keep the
            precision of their files.
    """

    path: str = "mini"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"

    @cached_property
    def folder(self) -> Path:
        """Where its files are, once any download is done."""
        return Path(__file__).with_name("mini") if self.path == "mini" else hub.locate(self.path)

    @cached_property
    def config(self) -> dict[str, Any]:
        """``config.json``."""
        path = self.folder / "config.json"
        try:
            return json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise RedraftError(f"backbone.path: cannot read {path}: {error}") from error

    @cached_property
    def fingerprint(self) -> str:
        """A hash of its files."""
        return hub.fingerprint(self.folder)

    @property
    def family(self) -> str:
        """The module in this package that loads it."""
        return FAMILIES.get(self.config.get("model_type", ""), "masked_lm")

    @cached_property
    def batch_size(self) -> int:
        """The sequences in a forward pass, where the user names no number."""
        size = sum(path.stat().st_size for path in self.folder.glob("*.safetensors"))
        return 256 if size < MINIATURE_BYTES else 16

    def precision(self, device_type: str) -> str:
        """The dtype that it runs in on such a device, or ``checkpoint`` for that of its files."""
        if self.dtype != "auto":
            return self.dtype
        keeps_its_own = device_type != "cpu" and self.family in ("llada", "dream")
        return "checkpoint" if keeps_its_own else "float32"

    def on(self, device_type: str) -> dict[str, Any]:
        """What decides its outputs on such a device, for ``identify``."""
        code = [__name__, f"{__package__}.{self.family}"]
        return {"files": self.fingerprint, "dtype": self.precision(device_type), "_code_": code}

    def load(self, device: str | torch.device = "cpu") -> "Backbone":
        """The frozen model. A weight that is missing, extra or misshapen is an error."""
        dtype = getattr(torch, self.precision(torch.device(device).type), None)
        family = import_module(f"{__package__}.{self.family}")
        try:
            backbone = family.load(self.folder, self.config, dtype)
        except KeyError as error:
            raise RedraftError(f"{self.folder / 'config.json'} lacks the field {error}.") from error
        except (OSError, ValueError, SafetensorError) as error:
            raise RedraftError(f"Cannot load the backbone in {self.folder}: {error}") from error
        layers = torch.nn.ModuleList([backbone.network, backbone.head]).to(device)
        # A model whose head would not come off may read its layers' weights directly.
        if not isinstance(backbone.head, torch.nn.Identity):
            pack_linear_layers(layers)
        backbone.checkpoint = self
        return backbone
