"""A vocabulary head in 8 bits, with a proven bound on its error.

For a state h and an id's weights w, whose rounded forms are h' and w',

    |w.h - w'.h'| <= |w - w'| |h| + |w'| |h - h'|.

So a quarter of the head's cost shows that most tokens of a finished text have no rival.
"""

import torch
from torch import Tensor, nn

from redraft.backbones.int8 import Int8Linear, largest_weight, rounded

# Of |w| |h|: far more than float32 loses in either product.
_SLACK = 2e-4


class CoarseHead:
    """For a float32 head on a CPU."""

    def __init__(self, head: nn.Linear, mask_id: int) -> None:
        weight, self.mask_id = head.weight.to_dense(), mask_id
        slack = _SLACK * weight.norm(dim=1).max()
        # What all ids share changes no lead, and would widen the bound.
        weight -= weight.mean(0)
        self.layer = Int8Linear(weight, head.bias, weight.device, group=64)
        errors, sizes = [], []
        for rows in map(self.layer.rotated, weight.split(4096)):
            kept = torch.mul(*rounded(rows, largest_weight()))
            errors.append((rows - kept).norm(dim=1) + slack)
            sizes.append(kept.norm(dim=1))
        self.errors, self.sizes = torch.cat(errors), torch.cat(sizes)

    def leads(self, hidden: Tensor, tokens: Tensor) -> Tensor:
        """``[N]``, the least by which the logits of ``[N, 1]`` tokens exceed all others."""
        coarse = rounded(hidden := self.layer.rotated(hidden))
        lost = (hidden - torch.mul(*coarse)).norm(dim=1)
        errors, sizes = (each[tokens[:, 0]] + each.max() for each in (self.errors, self.sizes))
        logits = self.layer.product(coarse)
        logits[:, self.mask_id] = -torch.inf
        own = logits.gather(1, tokens)[:, 0]
        lead = own - logits.scatter_(1, tokens, -torch.inf).amax(1)
        return lead - errors * hidden.norm(dim=1) - sizes * lost
