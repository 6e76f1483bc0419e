"""The key-value cache of approximate decoding."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class KeyValues:
    """Keys and values from one full forward pass, of which later passes refresh a part.

    Attributes:
        slots: for each row of the batch, its row in the stored tensors.
        fresh: the ``[B, K]`` consecutive positions that a later pass recomputes.
        layers: ``[rows, heads, L, head size]`` keys and values, by layer.
    """

    slots: Tensor
    fresh: Tensor
    layers: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def __getitem__(self, rows: Tensor) -> "KeyValues":
        return KeyValues(self.slots[rows], self.fresh[rows], self.layers)

    def update(
        self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        """What transformers' attention calls, to get the keys and values of all positions."""
        if layer not in self.layers:
            self.layers[layer] = keys, values
            return keys, values
        index = self.fresh[:, None, :, None].expand_as(keys)
        old_keys, old_values = self.layers[layer]
        return (
            old_keys[self.slots].scatter_(2, index, keys),
            old_values[self.slots].scatter_(2, index, values),
        )
