"""Linear layers that multiply 8-bit integers, with PyTorch's oneDNN and cuBLAS kernels.

Each output's weights have one scale, and so has each token's input. A few large features would
leave the others no precision, so groups of features are first mixed by a Hadamard rotation. None
of this needs data, and no token affects another. torchao has the same kernel for a GPU, but on a
CPU it is hardly faster than float32.
"""

import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from redraft.backbones.cpu import HAS_ONEDNN, page_out
from redraft.errors import RedraftError

# Weights that are in float32 at once, while a layer is rounded.
_CHUNK = 1 << 22
_ZERO = 128
_GROUP = 16


class Rounded(NamedTuple):
    """``[N, K]`` whole numbers, still as floats, which stand for ``steps * scales``."""

    steps: Tensor
    scales: Tensor


def rounded(rows: Tensor, largest: int = 127) -> Rounded:
    """``[N, K]`` values as multiples of one scale a row, ``[N, 1]``."""
    peaks = rows.amax(1, keepdim=True).maximum(-rows.amin(1, keepdim=True))
    scales = peaks.float().clamp(min=1e-30) / largest
    return Rounded((rows * scales.reciprocal()).round_(), scales)


def _hadamard(size: int, device: torch.device) -> Tensor:
    """An orthogonal matrix whose entries are all of one magnitude, for a power of two."""
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return (matrix / size**0.5).to(device)


def _onednn(steps: Tensor, packed: Tensor, scales: Tensor) -> Tensor:
    # For signed inputs, oneDNN may fall back on a kernel that is a thousand times slower.
    unsigned = steps.to(torch.int8).view(torch.uint8).bitwise_xor_(_ZERO)
    zeros = torch.zeros(1, dtype=torch.long)
    return torch.ops.onednn.qlinear_pointwise(
        unsigned, 1.0, _ZERO, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )


@cache
def largest_weight() -> int:
    """127, or 63 on a CPU without VNNI, whose sums of two products would overflow 16 bits."""
    full = torch.full((256, 256), 127.0)
    packed = torch.ops.onednn.qlinear_prepack(full.to(torch.int8), [256, 256])
    return 127 if (_onednn(full, packed, torch.ones(256)) == 256 * 127**2).all() else 63


class Int8Linear(nn.Module):
    """Stands in for a frozen ``nn.Linear`` on one device."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, device: torch.device, group: int = _GROUP
    ) -> None:
        super().__init__()
        self.out_features, self.in_features = weight.shape
        self.rotation = _hadamard(math.gcd(group, self.in_features), device)
        self.bias = None if bias is None else bias.detach().to(device, torch.float32)
        steps = torch.empty(weight.shape, dtype=torch.int8, device=device)
        self.scales = torch.empty(len(weight), device=device)
        size = max(1, _CHUNK // self.in_features)
        for rows in (slice(first, first + size) for first in range(0, len(weight), size)):
            part = rounded(
                self.rotated(weight[rows].to(device)), largest_weight() if steps.is_cpu else 127
            )
            steps[rows], self.scales[rows] = part.steps, part.scales[:, 0]
        if steps.is_cpu:
            self.steps = torch.ops.onednn.qlinear_prepack(steps, [256, self.in_features])
        else:  # cuBLAS needs multiples of 8, and over 16 rows of input.
            self.steps = F.pad(steps, (0, -self.in_features % 8, 0, -self.out_features % 8))

    @torch.autocast("cpu", enabled=False)
    def rotated(self, rows: Tensor) -> Tensor:
        """``[N, in]`` in float32. A product keeps its value if both its sides are turned."""
        groups = rows.float().reshape(-1, len(self.rotation))
        return (groups @ self.rotation).view(-1, self.in_features)

    def product(self, inputs: Rounded) -> Tensor:
        """``[N, out]`` in float32."""
        if inputs.steps.is_cpu:
            sums = _onednn(inputs.steps, self.steps, self.scales)
        else:
            count = len(inputs.steps)
            padding = 0, -self.in_features % 8, 0, max(0, 17 - count)
            whole = torch._int_mm(F.pad(inputs.steps.to(torch.int8), padding), self.steps.T)
            sums = whole[:count, : self.out_features] * self.scales
        if self.bias is None:
            return sums.mul_(inputs.scales)
        return torch.addcmul(self.bias, sums, inputs.scales, out=sums)

    def forward(self, input: Tensor) -> Tensor:
        shape = *input.shape[:-1], self.out_features
        if input.numel() == 0:
            return input.new_empty(shape)
        return self.product(rounded(self.rotated(input))).view(shape).to(input.dtype)


def quantize(model: nn.Module, device: torch.device) -> None:
    """Replace the linear layers one by one, so that the model is never in memory whole."""
    if device.type == "cpu" and not HAS_ONEDNN:
        raise RedraftError("backbone.dtype=int8 needs an x86 CPU or a GPU.")
    made: dict[int, Int8Linear] = {}
    every = model.named_modules(remove_duplicate=False)
    for name, key in [(name, id(layer)) for name, layer in every if type(layer) is nn.Linear]:
        if key not in made:
            layer = model.get_submodule(name)
            weight = layer.get_parameter("weight").detach()
            made[key] = Int8Linear(weight, getattr(layer, "bias", None), device)
            page_out(weight)
        model.set_submodule(name, made[key])
