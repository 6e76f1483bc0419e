"""A mixture's experts as linear layers, which can be packed or rounded like any others."""

from typing import Any

import torch
from torch import Tensor, nn


def _linear(weight: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), bias=False, device="meta")
    layer.weight = nn.Parameter(weight, requires_grad=False)
    return layer


class Experts(nn.Module):
    """Stands in for transformers' ``stacked`` ones."""

    def __init__(self, stacked: Any) -> None:
        super().__init__()
        self.gate_up = nn.ModuleList(map(_linear, stacked.gate_up_proj))
        self.down = nn.ModuleList(map(_linear, stacked.down_proj))
        self.activation = stacked.act_fn

    def forward(self, states: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
        """``[N, D]``, the sum over each token's ``[N, K]`` ``chosen`` experts, with ``weights``."""
        order = chosen.flatten().argsort(stable=True)
        counts, outputs = chosen.flatten().bincount().tolist(), []
        for expert, inputs in enumerate(states[order // chosen.shape[1]].split(counts)):
            if len(inputs):
                gate, up = self.gate_up[expert](inputs).chunk(2, -1)
                outputs.append(self.down[expert](self.activation(gate) * up))
        by_token = torch.cat(outputs)[order.argsort()].unflatten(0, chosen.shape)
        return (by_token * weights[..., None]).sum(1).to(states.dtype)
