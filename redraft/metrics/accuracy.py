"""A task's mean reward."""

from collections.abc import Sequence

from torch import Tensor

from redraft.metrics.base import Summed
from redraft.metrics.intervals import Estimate, mean_of


class Accuracy(Summed):
    """The mean of rewards in [0, 1]."""

    name = "accuracy"
    higher_is_better = True

    def statistics(self, rewards: Sequence[float] | Tensor) -> Tensor:
        return self.table([(float(reward), 1) for reward in rewards])

    def interval(self, rewards: Sequence[float] | Tensor) -> Estimate:
        return mean_of(self.statistics(rewards)[:, 0].numpy())
