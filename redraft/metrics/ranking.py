"""How well a planner's scores order the openings of each prompt."""

import torch
from torch import Tensor

from redraft.metrics.base import Summed, ratio
from redraft.metrics.intervals import Array


class OpeningRanking(Summed):
    """``accuracy`` is the mean label of each prompt's best-scored opening.

    ``auc`` is the share of a prompt's unequally labelled pairs that the scores order rightly,
    averaged over the prompts that have such pairs.
    """

    name = "accuracy"
    columns = 4

    def statistics(self, scores: Tensor, labels: Tensor, prompts: Tensor) -> Tensor:
        """All arguments are ``[N]``, and hold every opening of the prompts that they hold."""
        member = prompts.unique()[:, None] == prompts
        chosen = labels[scores.where(member, -torch.inf).argmax(1)]
        better = (prompts[:, None] == prompts) & (labels[:, None] > labels)
        credit = better * ((scores[:, None] - scores).sign() + 1) / 2
        pairs, right = ((member * x.sum(1)).sum(1) for x in (better, credit))
        return torch.stack(
            [chosen, torch.ones_like(chosen), right / pairs.clamp(min=1), pairs > 0], 1
        ).double()

    @classmethod
    def values(cls, totals: Array) -> dict[str, Array]:
        return {**super().values(totals), "auc": ratio(totals[..., 2], totals[..., 3])}
