"""The key-value cache: exact for a model that decodes in blocks, and otherwise approximate."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class KeyValues:
    """Keys and values from a block's first forward pass, of which later passes refresh a part.

    Attributes:
        slots: for each row of the batch, its row in the stored tensors.
        fresh: the ``[B, K]`` consecutive positions that a later pass recomputes.
        width: how many positions have keys.
        earlier: a filled cache, of which the first pass refreshes a part in the same way. With
            none, that pass computes every position.
        is_shared: whether several rows may have one slot, as the branches of a rollout do.
        layers: ``[rows, heads, width, head size]`` keys and values, by layer.
    """

    slots: Tensor
    fresh: Tensor
    width: int
    earlier: "KeyValues | None" = None
    is_shared: bool = False
    layers: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def __getitem__(self, rows: Tensor) -> Self:
        earlier = self.earlier and self.earlier[rows]
        return replace(self, slots=self.slots[rows], fresh=self.fresh[rows], earlier=earlier)

    @property
    def due(self) -> Tensor | None:
        """The positions that the next pass must compute, or None for all."""
        return self.fresh if self.layers else self.earlier.fresh if self.earlier else None

    def update(
        self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        """What transformers' attention calls, to get the keys and values of all positions."""
        if layer not in self.layers:
            whole = self.earlier.update(keys, values, layer) if self.earlier else (keys, values)
            return self.layers.setdefault(layer, whole)
        index = self.fresh[:, None, :, None].expand_as(keys)

        def refreshed(old: Tensor, new: Tensor) -> Tensor:
            # Every pass writes the same positions before it reads them, so none needs a copy.
            kept = old[self.slots] if self.is_shared or len(old) != len(new) else old
            growth = self.width - old.shape[2]
            return (F.pad(kept, (0, 0, 0, growth)) if growth else kept).scatter_(2, index, new)

        return refreshed(self.layers[layer][0], keys), refreshed(self.layers[layer][1], values)
