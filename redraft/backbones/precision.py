"""Put a backbone's weights on their device, in the form that runs fastest at its precision."""

from typing import TYPE_CHECKING

import torch
from torch import nn

from redraft.backbones.cpu import pack_linear_layers
from redraft.backbones.int8 import quantize
from redraft.errors import RedraftError

if TYPE_CHECKING:
    from redraft.backbones.base import Backbone

# Weights in float32, and products in bfloat16.
MIXED = "bfloat16-mixed"


def loading_dtype(precision: str) -> torch.dtype | None:
    """None leaves the choice to the family, and so spares a large one a copy of its weights."""
    return None if precision in ("checkpoint", "int8", MIXED) else getattr(torch, precision)


def _widen(layers: nn.Module) -> None:
    """Compute in float32. Of a table of embeddings, only the rows in use are read and cast."""
    for layer in layers.modules():
        if isinstance(layer, nn.Embedding):
            layer.register_forward_hook(lambda _, ids, rows: rows.float())
        else:
            for weight in layer.parameters(recurse=False):
                weight.data = weight.data.float()


def place(backbone: "Backbone", device: torch.device, precision: str) -> None:
    """For a backbone that was just read from its files."""
    # A model whose head would not come off may read its layers' weights directly.
    is_whole = isinstance(backbone.head, nn.Identity)
    if precision == "int8" and is_whole:
        raise RedraftError("backbone.dtype=int8 cannot replace the layers of this model.")
    if precision == "int8" or device.type == "cpu":
        backbone.unstack_layers()
    layers = nn.ModuleList([backbone.network, backbone.head])
    if precision == "int8":
        quantize(layers, device)
        backbone.head = layers[1]
        if device.type == "cpu":
            _widen(layers)
    layers.to(device)
    if not is_whole:
        pack_linear_layers(layers)
    if precision == MIXED:
        for layer in layers:
            layer.forward = torch.autocast(device.type, torch.bfloat16)(layer.forward)
