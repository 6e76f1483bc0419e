"""Attention for transformers' decoders, with no causal mask and no copy of grouped keys."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AttentionInterface

NAME = "redraft"


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scaling: float,
    **_: Any,
) -> tuple[Tensor, None]:
    """The heads that share keys are laid end to end, as more queries of one head.

    transformers would repeat the keys for each, which with a long cache costs more than attending.
    """
    batch, heads, length, size = query.shape
    if mask is not None and mask.shape[2] > 1 and heads > key.shape[1]:
        mask = mask.repeat(1, 1, heads // key.shape[1], 1)
    query = query.reshape(batch, key.shape[1], -1, size)
    attended = F.scaled_dot_product_attention(query, key, value, mask, scale=scaling)
    return attended.reshape(batch, heads, length, -1).transpose(1, 2), None


AttentionInterface.register(NAME, _attention)
