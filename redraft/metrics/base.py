"""Metrics whose state is a sum of per-text statistics, so that any split over ranks agrees."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from redraft.metrics.intervals import Array, Estimate, bootstrap
from redraft.records import Record


def ratio(top: Array, bottom: Array) -> Array:
    """``top / bottom``, and NaN where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.nan)


def perplexity(totals: Array) -> Array:
    """exp(nats / tokens), for totals whose last axis holds those two."""
    with np.errstate(over="ignore"):
        return np.exp(ratio(totals[..., 0], totals[..., 1]))


class Summed(Metric):
    """Subclasses give each text's ``statistics``, and the ``values`` that totals stand for.

    By default a text's statistics are a value and a weight, and the metric is their ratio.

    Example:
        >>> class Words(Summed):
        ...     name = "words"
        ...
        ...     def statistics(self, texts):
        ...         return self.table([(len(text.split()), 1) for text in texts])
        >>> Words()(["one two", "three"]).item()
        1.5
    """

    full_state_update = False
    totals: Tensor

    name: ClassVar[str] = "value"
    columns: ClassVar[int] = 2
    # Whether it compares a text with its draft, or scores each by itself.
    compares: ClassVar[bool] = False
    # Whether an evaluation must pass the backbone to its constructor.
    needs_backbone: ClassVar[bool] = False
    # Whether an evaluation leaves it out where no row has a ``reference``.
    needs_references: ClassVar[bool] = False
    # Whether a text can fail to get a score, so that every start should try all of them again.
    retries: ClassVar[bool] = False

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.add_state(
            "totals", torch.zeros(self.columns, dtype=torch.float64), dist_reduce_fx="sum"
        )

    @abstractmethod
    def statistics(self, *inputs: Any, **named: Any) -> Tensor:
        """``[B, columns]`` float64 for a batch. ``update`` takes the same arguments."""

    @classmethod
    def values(cls, totals: Array) -> dict[str, Array]:
        """Each result, ``[...]``, for ``[..., columns]`` totals."""
        return {cls.name: ratio(totals[..., 0], totals[..., 1])}

    @classmethod
    def named_values(cls, name: str, totals: Array) -> dict[str, Array]:
        """``values`` under the name that a user gave. Another name than its own marks them all."""
        values = cls.values(totals)
        if name == cls.name:
            return values
        return {
            f"{name}_{k.removeprefix(cls.name).strip('_')}".strip("_"): x for k, x in values.items()
        }

    def prepare(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Find what the metric needs, before any decoding. Returns what decides its values.

        That is its ``options``, in which a metric puts the content of a model for its name.
        """
        return dict(options)

    def rehearse(self) -> None:
        """Load and run the metric's model once, so that a fault in it costs no decoding."""

    def of_records(self, records: Sequence[Record]) -> Tensor:
        """The statistics of an evaluation's records."""
        texts, drafts = [r.text for r in records], [r.draft for r in records]
        return self.statistics(texts, drafts) if self.compares else self.statistics(texts)

    def _of_inputs(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> Tensor:
        def batch(value: Any) -> Any:
            return [value] if isinstance(value, str) else value  # One text, and not its letters.

        return self.statistics(*map(batch, inputs), **{k: batch(v) for k, v in named.items()})

    def update(self, *inputs: Any, **named: Any) -> None:
        self.totals += self._of_inputs(inputs, named).to(self.totals).sum(0)

    def compute(self) -> Any:
        """A scalar tensor, or a dictionary of them if the metric has several results."""
        values = self.values(self.totals.cpu().numpy())
        tensors = {name: self.totals.new_tensor(float(value)) for name, value in values.items()}
        return tensors if len(tensors) > 1 else tensors[self.name]

    def interval(self, *inputs: Any, **named: Any) -> Estimate:
        """The main result on these texts, with its 95% interval."""
        statistics = self._of_inputs(inputs, named).cpu().numpy()
        return bootstrap([(statistics, self.values)])[0][self.name]

    def table(self, rows: Sequence[Sequence[float]]) -> Tensor:
        """Statistics from one row of numbers a text."""
        return torch.tensor(rows, dtype=torch.float64).reshape(-1, self.columns)
