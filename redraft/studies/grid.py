"""A grid of settings, and the trade between quality and fidelity across it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
import yaml
from pydantic import Field

from redraft.errors import RedraftError
from redraft.settings import checked, settings
from redraft.studies import pareto
from redraft.studies.base import Findings, Row, Start, Study, chart, gain
from redraft.studies.results import Results
from redraft.studies.setting import Setting
from redraft.tasks.files import read_text

MAX_SETTINGS = 10_000
_GROUPS = ("sampler", "correction")


def r_squared(x: Sequence[float], y: Sequence[float]) -> float:
    """The share of variance that a straight line explains. NaN if either side is constant."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.corrcoef(x, y)[0, 1] ** 2) if len(x) > 1 else np.nan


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

    varies_denoising: ClassVar[bool] = False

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
        try:
            blocks = self.blocks if self.path is None else yaml.safe_load(read_text(self.path))
        except yaml.YAMLError as error:
            raise RedraftError(
                f"{self.path} is not valid YAML: {' '.join(str(error).split())}"
            ) from error
        for block in blocks if isinstance(blocks, list) else [blocks]:
            flat = {}
            for name, value in block.items() if isinstance(block, Mapping) else [(block, None)]:
                flat |= (
                    {f"{name}.{k}": v for k, v in value.items()}
                    if isinstance(value, Mapping)
                    else {name: value}
                )
            for name in flat:
                if "." not in str(name) or str(name).partition(".")[0] not in _GROUPS:
                    raise RedraftError(
                        f"{self.path or 'study.blocks'}: '{name}' is not sampler.NAME or correction.NAME."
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
                name.removeprefix("correction."): value for name, value in combination.items()
            }
            found.append(
                Setting.labelled(parts["sampler"], parts["correction"], start.seed, **labels)
            )
        return found

    def required_metrics(self) -> Sequence[str]:
        return ("bleu",)

    def analyse(self, start: Start, rows: Sequence[Row], results: Results) -> Findings:
        quality, findings = self.quality_among(rows[0].estimates), Findings()
        for name in dict.fromkeys(
            [
                f"final/{quality}",
                "final/gen_ppl",
                "final/self_ppl",
                "final/self_accuracy",
                "final/entropy",
                "similarity",
            ]
        ):
            if name in rows[0].estimates and all("steps" in row.labels for row in rows):
                points = (
                    (_trajectory(row), row.labels["steps"], row.estimates[name].value)
                    for row in rows
                )
                findings.charts[f"{name.removeprefix('final/')} by steps"] = chart(
                    "correction steps", name, points, log_x=True
                )
        if "similarity" in rows[0].estimates:
            self._fidelity(rows, findings)
        else:
            findings.notes.append(
                "Similarity was not measured, so BLEU / 100 stands in for it. Add it with metrics=text."
            )
        self._frontier(rows, quality, findings)
        return findings

    def _fidelity(self, rows: Sequence[Row], findings: Findings) -> None:
        selectors = {str(row.labels.get("selector", "all")): None for row in rows}
        for x in ("bleu", "changed_tokens"):
            if x in rows[0].estimates:
                points = [
                    (
                        str(r.labels.get("selector", "all")),
                        r.estimates[x].value,
                        r.estimates["similarity"].value,
                    )
                    for r in rows
                ]
                findings.charts[f"similarity by {x}"] = chart(
                    x, "similarity", points, dots=list(selectors)
                )
                for selector in dict.fromkeys([*selectors, "all"]) if x == "bleu" else ():
                    _, xs, ys = zip(*(p for p in points if selector in ("all", p[0])), strict=True)
                    findings.tables.setdefault("BLEU against similarity", []).append(
                        {"selector": selector, "R²": r_squared(xs, ys)}
                    )

    def _frontier(self, rows: Sequence[Row], quality: str, findings: Findings) -> None:
        gains = [
            gain(r.estimates[f"draft/{quality}"], r.estimates[f"final/{quality}"], quality)
            for r in rows
        ]
        fidelity = [
            r.estimates["similarity"].value
            if "similarity" in r.estimates
            else r.estimates["bleu"].value / 100
            for r in rows
        ]
        points = [(similar, better.value) for similar, better in zip(fidelity, gains, strict=True)]
        path, knees = pareto.frontier(points), pareto.knees(points)
        label = f"{quality} gain ({'points' if quality == 'accuracy' else '%'})"
        findings.tables["Pareto frontier"] = [
            {
                **rows[i].labels,
                "similarity": fidelity[i],
                label: gains[i],
                "knee": "yes" * (i in knees),
            }
            for i in path
        ]
        clouds = [
            (str(row.labels.get("selector", "all")), *point)
            for row, point in zip(rows, points, strict=True)
        ]
        marked = [
            *(("frontier", *points[i]) for i in path),
            *(("knees", *points[i]) for i in knees),
        ]
        dots = [*{name: None for name, _, _ in clouds}, "knees"]
        findings.charts["Pareto frontier"] = chart("similarity", label, clouds + marked, dots=dots)
        if knees:
            findings.notes.append(
                f"Preferred knee: {_arguments(rows[max(knees, key=lambda i: points[i][1])])}"
            )
        best = pareto.recommend(points, self.similarity_floor)
        if best is None or points[best][1] <= 0:
            findings.notes.append(
                f"No setting improves {quality} and keeps similarity at {self.similarity_floor} or more."
            )
        else:
            findings.notes.append(
                f"Recommended for a similarity of {self.similarity_floor} or more: {_arguments(rows[best])} "
                f"(similarity {points[best][0]:.3f}, {label} {points[best][1]:.1f})"
            )


def _trajectory(row: Row) -> str:
    return " ".join(
        f"{name}={value}" for name, value in row.labels.items() if name != "steps"
    ).replace("selector=", "")


def _arguments(row: Row) -> str:
    """A row's settings, as they are typed."""
    return " ".join(
        f"{name if '.' in name else 'correction.' + name}={value}"
        for name, value in row.labels.items()
    )
