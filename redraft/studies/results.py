"""From a run folder's records and scores to estimates with intervals."""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from redraft import metrics
from redraft.metrics import Summed
from redraft.metrics.intervals import Array, Estimate, Measured, bootstrap, mean_of
from redraft.records import Record
from redraft.runs import RunFolder

STAGES = ("draft", "final")
Estimates = dict[str, Estimate]


def built_in_scorers(manifest: Mapping[str, Any]) -> dict[str, type[Summed]]:
    """The classes of a manifest's scorers. A run folder never gets to name code to import."""
    known = {f"redraft.metrics.{name}": getattr(metrics, name) for name in metrics.__all__}
    return {
        name: known[s["_target_"]]
        for name, s in manifest["scorers"].items()
        if s["_target_"] in known
    }


class Results:
    """Holds numbers alone, so that memory stays small however many texts there are."""

    def __init__(self, folder: RunFolder, scorers: Mapping[str, type[Summed]]) -> None:
        self.folder, manifest = folder, folder.manifest
        self.partial_credit = manifest.get("partial_credit", False)
        self.scorers = {
            name: cls for name, cls in scorers.items() if folder.scores(name).path.exists()
        }
        numbers: dict[str, int] = {}
        columns: dict[str | None, array[float]] = defaultdict(lambda: array("d"))
        for row in folder.samples:
            record = Record.from_row(row)
            versions = (record.as_draft(), record)
            columns[record.setting].extend(
                numbers.setdefault(v.content_key, len(numbers)) for v in versions
            )
            columns[record.setting].extend(
                np.nan if v.reward is None else v.reward for v in versions
            )
            columns[record.setting].append(record.forwards)
        self._tables = {
            setting: np.array(column).reshape(-1, 5) for setting, column in columns.items()
        }
        self._statistics = {
            name: np.zeros((len(numbers), cls.columns)) for name, cls in self.scorers.items()
        }
        for name, table in self._statistics.items():
            for row in folder.scores(name):
                table[numbers[row["id"]]] = row["statistics"]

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
        tables = np.stack([self._tables[name] for name in settings])[
            :, slice(None) if rows is None else rows
        ]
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
                    found.append(("" if cls.compares else f"{stage}/", (statistics, cls.values)))
        return [*found, ("", mean_of("forwards", tables[..., 4].mean(0)))]
