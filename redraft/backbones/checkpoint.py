"""A backbone's files: all that is known of it before it is loaded."""

import json
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import torch
from safetensors import SafetensorError

from redraft.backbones import hub, lora
from redraft.backbones.chat_template import stored_template
from redraft.backbones.precision import MIXED, loading_dtype, place
from redraft.backbones.pretrained import fitting
from redraft.errors import RedraftError
from redraft.hashing import digest
from redraft.settings import settings

if TYPE_CHECKING:
    from redraft.backbones.base import Backbone

# The module that loads each ``model_type``. Any other must be a masked LM.
FAMILIES = {
    "dit": "gidd",
    "llada": "llada",
    "Dream": "dream",
    "a2d-qwen3": "qwen3",
    "sdar": "qwen3",
    "llada2_moe": "llada2",
    "mdlm": "mdlm",
    "gidd": "gidd_large",
}
BUNDLED = "bundled:mini"
MINIATURE_BYTES = 16 << 20


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise RedraftError(f"backbone.path: cannot read {path}: {error}") from error


@settings
class Checkpoint:
    """The options of the ``backbone`` group.

    Attributes:
        path: a folder or a Hub id, of a model or of a LoRA adapter. ``mini`` and
            ``mini_sudoku`` are the bundled models, unless there is such a folder.
        revision: a branch, tag or commit of the Hub id.
        base: the model under an adapter, in place of the one that it names.
        chat: whether prompts go through the chat template. None is yes, if it has a usable one.
        dtype: ``auto`` is float32, except on a GPU. There the large families keep the precision
            of their files, and GIDD runs under bfloat16 autocast. ``int8`` is approximate.
        attention: of one of dllm's Qwen3 models, whose config does not say. None goes by whether
            its name has "mdlm" (``full``) or "bd3lm" (``blocks``) in it.
    """

    path: str = BUNDLED
    revision: str | None = None
    base: str | None = None
    chat: bool | None = None
    dtype: Literal["auto", "float32", "bfloat16", "float16", "int8"] = "auto"
    attention: Literal["full", "blocks"] | None = None

    @cached_property
    def source(self) -> Path:
        """Where the files of ``path`` are, once any download is done."""
        name = self.path.removeprefix("bundled:")
        is_bundled = name in ("mini", "mini_sudoku") and not any(
            Path(self.path).glob("*config.json")
        )
        return hub.locate(Path(__file__).with_name(name) if is_bundled else name, self.revision)

    @cached_property
    def adapter(self) -> dict[str, Any] | None:
        """The config of the LoRA in ``source``, if that holds one."""
        if (path := self.source / lora.CONFIG).exists():
            return _read_config(path)
        if self.base is not None:
            raise RedraftError(f"backbone.base is for a LoRA adapter, and {self.path} holds none.")
        return None

    @cached_property
    def folder(self) -> Path:
        """Where the files of the model are: under an adapter, those of its base."""
        if self.adapter is None:
            return self.source
        named = str(self.adapter.get("base_model_name_or_path"))
        revision = None if self.base else self.adapter.get("revision")
        try:
            return Checkpoint(path=self.base or named, revision=revision).source
        except RedraftError as error:
            raise RedraftError(
                f"{self.path} is a LoRA adapter. Give its base model as backbone.base. {error}"
            ) from error

    @cached_property
    def config(self) -> dict[str, Any]:
        """``config.json``."""
        config = _read_config(self.folder / "config.json")
        if config.get("model_type") != "a2d-qwen3":
            if self.attention is not None:
                raise RedraftError("backbone.attention is for dllm's Qwen3 models alone.")
            return config
        base = self.base or (self.adapter or {}).get("base_model_name_or_path")
        names = f"{Path(self.path).name} {base}"
        named = [
            kind for kind, mark in (("full", "mdlm"), ("blocks", "bd3lm")) if mark in names.lower()
        ]
        if self.attention is None and len(named) != 1:
            raise RedraftError(
                f"Nothing in {self.path} says how it was trained. Give backbone.attention=full for "
                "MDLM, or backbone.attention=blocks for BD3LM."
            )
        return config | {"attention": self.attention or named[0]}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of its files, and of any choice about their chat template."""
        files = hub.fingerprint(self.folder)
        files = digest(files, self.config["attention"]) if "attention" in self.config else files
        if self.adapter is None and self.chat is None:
            return files
        return digest(files, self.adapter and hub.fingerprint(self.source), self.chat)

    @property
    def family(self) -> str:
        """The module in this package that loads it."""
        return FAMILIES.get(self.config.get("model_type", ""), "masked_lm")

    @property
    def only_masks(self) -> bool:
        """Whether it never saw a wrong token in training."""
        is_uniform = self.config.get("p_uniform") or self.config.get("noise_type", 0) > 0
        return self.family != "masked_lm" and not is_uniform

    @property
    def has_blocks(self) -> bool:
        """Whether it was trained to finish one block after another."""
        kind = self.config.get("attention") or self.config.get("model_type")
        return kind in ("blocks", "sdar", "llada2_moe", "gidd")

    @property
    def doubts_real_errors(self) -> bool:
        """Whether it shows a writer's errors with no mask. BERT and ModernBERT mostly copy them."""
        if self.family == "masked_lm":
            return self.config.get("model_type") == "roberta"
        return not self.only_masks

    @cached_property
    def is_miniature(self) -> bool:
        """Whether it runs too fast to fill the processor with a small batch."""
        return (
            sum(path.stat().st_size for path in self.folder.glob("*.safetensors")) < MINIATURE_BYTES
        )

    @property
    def batch_size(self) -> int:
        """The sequences in a forward pass, where the user names no number."""
        return 256 if self.is_miniature else 16

    def precision(self, device_type: str) -> str:
        """The dtype that it runs in on such a device, or ``checkpoint`` for that of its files."""
        if self.dtype != "auto":
            return self.dtype
        if device_type == "cpu" or self.family in ("mdlm", "masked_lm"):
            return "float32"
        if self.family != "gidd":
            return "checkpoint"
        is_native = torch.cuda.is_available() and torch.cuda.get_device_capability()[0] >= 8
        return MIXED if is_native and not self.is_miniature else "float32"

    def dtype_name(self, device_type: str) -> str:
        """``precision``, with the dtype that its config names in place of ``checkpoint``."""
        stored = self.config.get("dtype") or self.config.get("torch_dtype") or "the files' dtype"
        return self.precision(device_type).replace("checkpoint", stored)

    def on(self, device_type: str) -> dict[str, Any]:
        """What decides its outputs on such a device, for ``identify``."""
        code = [__name__, f"{__package__}.{self.family}"]
        return {"files": self.fingerprint, "dtype": self.precision(device_type), "_code_": code}

    def load(self, device: str | torch.device = "cpu") -> "Backbone":
        """The frozen model. A weight that is missing, extra or misshapen is an error."""
        advice = "Each rank holds a whole copy. Try backbone.dtype=bfloat16, or a larger device."
        with fitting(self.path, advice):
            precision = self.precision(torch.device(device).type)
            backbone = self._read(loading_dtype(precision))
            place(backbone, torch.device(device), precision)
        if self.chat and not backbone.codec.tokenizer.chat_template:
            raise RedraftError(f"backbone.chat is true, and {self.path} has no chat template.")
        backbone.codec.chats = backbone.codec.chats if self.chat is None else self.chat
        backbone.checkpoint = self
        return backbone

    def _read(self, dtype: torch.dtype | None) -> "Backbone":
        family = import_module(f"{__package__}.{self.family}")
        try:
            backbone = family.load(self.folder, self.config, dtype)
            if self.adapter is not None:
                lora.merge(self.source, self.adapter, backbone.layer)
                if template := stored_template(self.source):
                    backbone.codec.tokenizer.chat_template, backbone.codec.chats = template, True
        except KeyError as error:
            raise RedraftError(f"The config of {self.path} lacks the field {error}.") from error
        except (OSError, ValueError, SafetensorError) as error:
            raise RedraftError(f"Cannot load the backbone in {self.source}: {error}") from error
        return backbone
