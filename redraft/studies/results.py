"""From a run folder's records and scores to estimates with intervals."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from redraft.metrics.base import Summed
from redraft.metrics.intervals import Array, Estimate, Measured, as_proportion, bootstrap, mean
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
        self,
        samples: Lines,
        scores: Mapping[str, tuple[type[Summed], Lines]],
        partial_credit: bool,
        corrected: bool,
    ) -> None:
        self.samples, self.partial_credit, self.corrected = samples, partial_credit, corrected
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
                if line["id"] in numbers:
                    table[numbers[line["id"]]] = line["statistics"]

    def rewards(self, setting: str | None) -> Array:
        """``[N]``, each example's final reward."""
        return self._tables[setting][:, 3]

    def halves(self) -> tuple[range, range]:
        """The rows on which to choose a setting, and those on which to report it."""
        count = len(next(iter(self._tables.values())))
        return range(0, count, 2), range(1, count, 2)

    def estimates(
        self, settings: Sequence[str | None] = (None,), rows: Sequence[int] | None = None
    ) -> Estimates:
        """Every metric, under its name in ``metrics.json``.

        Several ``settings`` are seeds on the same examples, and are resampled as those are.
        ``rows`` picks some of the examples.
        """
        picked = slice(None) if rows is None else list(rows)
        tables = np.stack([self._tables[name][picked] for name in settings])
        rewards = self._rewards(tables)
        measured = [("", mean(name, values)) for name, values in rewards.items()]
        measured += [*self._scores(tables), ("", mean("forwards", tables[..., 4]))]
        found = zip(measured, bootstrap([measurement for _, measurement in measured]), strict=True)
        estimates = {
            prefix + name: x for (prefix, _), values in found for name, x in values.items()
        }
        estimates |= {name: as_proportion(estimates[name], x) for name, x in rewards.items()}
        finals = [name.removeprefix("final/") for name in estimates if name.startswith("final/")]
        changes = {f"change/{n}": estimates[f"final/{n}"] - estimates[f"draft/{n}"] for n in finals}
        if not self.corrected:  # Nothing can have changed, on these examples or on any others.
            changes = {name: replace(change, bounds=None) for name, change in changes.items()}
        return estimates | changes

    def _rewards(self, tables: Array) -> dict[str, Array]:
        """``[S, N]`` values, for each metric that is a mean of rewards."""
        found = {}
        for column, stage in enumerate(STAGES, 2):
            if not np.isnan(rewards := tables[..., column]).any():
                found[f"{stage}/accuracy"] = rewards
                if self.partial_credit:
                    found[f"{stage}/solved"] = (rewards == 1).astype(float)
        return found

    def _scores(self, tables: Array) -> Iterator[tuple[str, Measured]]:
        for column, stage in enumerate(STAGES):
            for name, cls in self.scorers.items():
                if stage == "final" or not cls.compares:
                    statistics = self._statistics[name][tables[..., column].astype(int)]
                    measured = statistics, partial(cls.named_values, name)
                    yield "" if cls.compares else f"{stage}/", measured
