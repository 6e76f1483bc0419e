"""From a run folder's records and scores to estimates with intervals."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from redraft.metrics.base import Summed
from redraft.metrics.intervals import Array, Estimate, Measured, bootstrap, mean_of
from redraft.records import Record

STAGES = ("draft", "final")
Estimates = dict[str, Estimate]
Lines = Iterable[dict[str, Any]]


class Results:
    """Holds numbers alone, so that memory stays small however many texts there are.

    Args:
        samples: the records, which can be read more than once.
        scores: under each scorer's name, its class and its statistics of each distinct text.
    """

    def __init__(
        self, samples: Lines, scores: Mapping[str, tuple[type[Summed], Lines]], partial_credit: bool
    ) -> None:
        self.samples, self.partial_credit = samples, partial_credit
        self.scorers = {name: cls for name, (cls, _) in scores.items()}
        numbers: dict[str, int] = {}
        columns: dict[str | None, array[float]] = defaultdict(lambda: array("d"))
        for record in map(Record.from_row, samples):
            versions, column = (record.as_draft(), record), columns[record.setting]
            column.extend(numbers.setdefault(v.content_key, len(numbers)) for v in versions)
            column.extend(np.nan if v.reward is None else v.reward for v in versions)
            column.append(record.forwards)
        self._tables = {name: np.array(column).reshape(-1, 5) for name, column in columns.items()}
        self._statistics = {}
        for name, (cls, lines) in scores.items():
            table = self._statistics[name] = np.full((len(numbers), cls.columns), np.nan)
            for line in lines:
                table[numbers[line["id"]]] = line["statistics"]

    def rewards(self, setting: str | None) -> Array:
        """``[N]``, each example's final reward."""
        return self._tables[setting][:, 3]

    def estimates(
        self, settings: Sequence[str | None] = (None,), rows: Sequence[int] | None = None
    ) -> Estimates:
        """Every metric, under its name in ``metrics.json``.

        Several ``settings`` are repeats over the same examples, and are resampled together.
        ``rows`` picks some of the examples.
        """
        picked = slice(None) if rows is None else rows
        tables = np.stack([self._tables[name][picked] for name in settings])
        prefixes, measured = zip(*self._measurements(tables), strict=True)
        found = zip(prefixes, bootstrap(measured), strict=True)
        estimates = {
            prefix + name: value for prefix, values in found for name, value in values.items()
        }
        finals = [name.removeprefix("final/") for name in estimates if name.startswith("final/")]
        return estimates | {
            f"change/{n}": estimates[f"final/{n}"] - estimates[f"draft/{n}"] for n in finals
        }

    def _measurements(self, tables: Array) -> list[tuple[str, Measured]]:
        found: list[tuple[str, Measured]] = []
        for column, stage in enumerate(STAGES):
            rewards = tables[..., 2 + column]
            if not np.isnan(rewards).any():
                found.append((f"{stage}/", mean_of("accuracy", rewards.mean(0))))
                if self.partial_credit:
                    found.append((f"{stage}/", mean_of("solved", (rewards == 1).mean(0))))
            for name, cls in self.scorers.items():
                if stage == "final" or not cls.compares:
                    statistics = self._statistics[name][tables[..., column].astype(int)].sum(0)
                    measured = statistics, partial(cls.named_values, name)
                    found.append(("" if cls.compares else f"{stage}/", measured))
        return [*found, ("", mean_of("forwards", tables[..., 4].mean(0)))]
