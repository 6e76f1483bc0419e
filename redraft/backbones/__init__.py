"""Frozen denoisers behind one interface. No remote code is ever run."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from redraft import hub
from redraft.backbones.base import Backbone
from redraft.cpu import pack_linear_layers
from redraft.errors import RedraftError

__all__ = ["Backbone", "family", "load_backbone", "locate"]

_FAMILIES = {"dit": "gidd", "llada": "llada", "Dream": "dream"}
_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def locate(path: str | Path) -> Path:
    """The folder of a backbone: ``mini`` is the bundled one."""
    return Path(__file__).with_name("mini") if path == "mini" else hub.locate(path)


def family(config: dict[str, Any]) -> str:
    """The module that loads a checkpoint with this ``config.json``."""
    return _FAMILIES.get(config["model_type"], "masked_lm")


def load_backbone(
    path: str | Path = "mini", device: str | torch.device = "cpu", dtype: str = "auto"
) -> Backbone:
    """Load GIDD, LLaDA, Dream or a masked LM from a folder or a Hub id.

    Args:
        dtype: ``auto`` is float32, except for LLaDA and Dream on a GPU, which keep the
            precision of their checkpoint.
    """
    if dtype not in ("auto", *_DTYPES):
        raise RedraftError(f"backbone.dtype is '{dtype}'; choose auto, {', '.join(_DTYPES)}.")
    folder, on_cpu = locate(path), torch.device(device).type == "cpu"
    try:
        config = json.loads((folder / "config.json").read_bytes())
        module = import_module(f"{__name__}.{family(config)}")
        backbone = module.load(
            folder, config, _DTYPES.get(dtype, torch.float32 if on_cpu else None)
        )
    except KeyError as error:
        raise RedraftError(f"{folder / 'config.json'} lacks the field {error}.") from error
    except (OSError, ValueError, SafetensorError) as error:
        raise RedraftError(f"Cannot load the backbone in {folder}: {error}") from error
    for part in (backbone.network, backbone.head):
        part.to(device)
    # A model whose head would not come off may read its layers' weights directly.
    if not isinstance(backbone.head, torch.nn.Identity):
        pack_linear_layers(torch.nn.ModuleList([backbone.network, backbone.head]))
    return backbone
