"""Merge a LoRA adapter, as PEFT saves it, into the weights of its base."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from redraft.backbones.pretrained import check_keys, require
from redraft.errors import RedraftError

CONFIG = "adapter_config.json"
# With any other value, the adapted weight is not W + scale * B A.
_SUPPORTED = {
    "peft_type": "LORA",
    "alora_invocation_tokens": None,
    "fan_in_fan_out": False,
    "layer_replication": None,
    "use_dora": False,
}
_KEY = re.compile(r"base_model\.model\.(.+?)(?:\.base_layer|\.(lora_[AB]))?\.(weight|bias)")


def _scale(config: dict[str, Any], name: str, rank: int) -> float:
    patterns = (config.get("alpha_pattern") or {}).items()
    own = (alpha for pattern, alpha in patterns if re.fullmatch(rf"(.*\.)?({pattern})", name))
    return next(own, config["lora_alpha"]) / (math.sqrt(rank) if config.get("use_rslora") else rank)


@torch.no_grad()
def merge(folder: Path, config: dict[str, Any], layer: Callable[[str], nn.Module]) -> None:
    """Add the adapter in ``folder`` to the layers that ``layer`` finds by their stored names."""
    require(folder / CONFIG, config, _SUPPORTED)
    if config.get("init_lora_weights", True) not in (True, False, "gaussian", "eva", "orthogonal"):
        raise RedraftError(f"{folder / CONFIG}: its init_lora_weights alters the base model too.")
    stored = load_file(folder / "adapter_model.safetensors")
    unexpected, misshapen = [], []
    # Layers that were saved whole come first, since a LoRA on one adds to its saved weight.
    for key in sorted(stored, key=lambda key: "lora_" in key):
        try:
            name, factor, kind = _KEY.fullmatch(key).groups()  # type: ignore[union-attr]
            weight, value = layer(name).get_parameter(kind), stored[key].float()
            if factor:
                a, b = (stored[key.replace(factor, f"lora_{part}")].float() for part in "AB")
        except (AttributeError, KeyError):
            unexpected.append(key)
            continue
        if factor == "lora_B":
            continue
        if factor:
            value = _scale(config, name, len(a)) * b @ a
        if value.shape != weight.shape:
            misshapen.append(key)
        else:
            weight.data = (value + weight if factor else value).to(weight.dtype)
    check_keys(
        folder, missing=["lora_A"] * (not stored), unexpected=unexpected, misshapen=misshapen
    )
