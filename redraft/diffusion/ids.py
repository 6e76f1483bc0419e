"""Sets of token ids as tensors that stay on their device."""

from functools import lru_cache

import torch
from torch import Tensor

Ids = tuple[int, ...]


@lru_cache(maxsize=64)
def on_device(ids: Ids, device: torch.device) -> Tensor:
    """``[N]``. It is kept, since a copy to a GPU waits for all the work before it."""
    return torch.tensor(ids, device=device)


def is_among(tokens: Tensor, ids: Ids) -> Tensor:
    """``torch.isin``, which on a GPU may wait for the device."""
    return (tokens[..., None] == on_device(ids, tokens.device)).any(-1)
