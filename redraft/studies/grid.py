"""A grid of settings, from the paper or from a user's YAML file."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import Field

from redraft.errors import RedraftError
from redraft.hashing import digest
from redraft.plugins import PLUGGABLE, Plugin
from redraft.settings import checked, settings
from redraft.studies import tradeoff
from redraft.studies.base import Findings, Outcome, Start, Study
from redraft.studies.methods import flattened
from redraft.studies.results import Results
from redraft.studies.setting import Setting
from redraft.tasks.files.rows import read_yaml

MAX_SETTINGS = 10_000
_GROUPS = ("sampler", "correction")


def _label(value: Any) -> Any:
    """A value as it is typed: a plug-in with parameters becomes text."""
    if not isinstance(value, Mapping):
        return value
    return yaml.safe_dump(value, default_flow_style=True, width=10_000).strip()


@settings
class Grid(Study):
    """Every combination of the values in each block.

    Attributes:
        blocks: each maps ``sampler.NAME`` or ``correction.NAME`` to a value or a list of values.
        path: a YAML file with such a block, or a list of them, in place of ``blocks``.
        similarity_floor: the least similarity, from 0 to 1, of the setting to recommend.
    """

    blocks: list[dict[str, Any]]
    path: Path | None = None
    similarity_floor: Annotated[float, Field(ge=0, le=1)] = 0.9

    @property
    def varies_denoising(self) -> bool:
        return any(name.startswith("sampler.") for name in self.sets())

    @cached_property
    def combinations(self) -> list[dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {}
        for block in self._blocks():
            for values in product(*(v if isinstance(v, list) else [v] for v in block.values())):
                combination = dict(zip(block, values, strict=True))
                found[repr(sorted(combination.items()))] = combination
                if len(found) > MAX_SETTINGS:
                    raise RedraftError(f"The grid is over the limit of {MAX_SETTINGS:,} settings.")
        if not found:
            raise RedraftError(f"{self.path or 'study.blocks'}: the grid is empty.")
        return list(found.values())

    def _blocks(self) -> Iterator[dict[str, Any]]:
        blocks = self.blocks if self.path is None else read_yaml(self.path)
        for block in blocks if isinstance(blocks, list) else [blocks] * bool(blocks):
            flat = flattened(block, _GROUPS) if isinstance(block, Mapping) else {block: None}
            for name in flat:
                if "." not in str(name) or str(name).partition(".")[0] not in _GROUPS:
                    raise RedraftError(
                        f"{self.path or 'study.blocks'}: '{name}' is not sampler.NAME or "
                        "correction.NAME."
                    )
            yield flat

    def settings(self, start: Start) -> list[Setting]:
        found = []
        for combination in self.combinations:
            parts: dict[str, Any] = {"sampler": start.sampler, "correction": start.correction()}
            for group in _GROUPS:
                changes = {
                    n.partition(".")[2]: v for n, v in combination.items() if n.startswith(group)
                }
                with checked(group):
                    parts[group] = replace(parts[group], **changes)
            labels = {
                name.removeprefix("correction."): _label(value)
                for name, value in combination.items()
            }
            found.append(
                Setting.labelled(parts["sampler"], parts["correction"], start.seed, **labels)
            )
        return found

    def identity(self) -> dict[str, Any]:
        named = {repr(pair): pair for values in self.combinations for pair in values.items()}
        built = (
            PLUGGABLE[name].check(value) for name, value in named.values() if name in PLUGGABLE
        )
        plugins = [value for value in built if isinstance(value, Plugin)]
        return {"blocks": digest(self.combinations), "plugins": plugins or None}

    def required_metrics(self) -> Sequence[str]:
        return ("bleu",)

    def sets(self) -> Collection[str]:
        in_file = ["study.blocks"] * (self.path is not None)
        return {*in_file, *(name for combination in self.combinations for name in combination)}

    def analyse(self, start: Start, rows: Sequence[Outcome], results: Results) -> Findings:
        findings = Findings()
        tradeoff.add_curves(findings, rows, start.quality.name)
        tradeoff.add_fidelity(findings, rows)
        if not all(halves := results.halves()):
            findings.notes.append("One example is too few to choose a setting.")
            return findings
        choosing, reporting = (
            [row._replace(estimates=results.estimates(row.names, half)) for row in rows]
            for half in halves
        )
        tradeoff.add_frontier(findings, choosing, reporting, start.quality, self.similarity_floor)
        return findings
