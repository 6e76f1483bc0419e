"""Quality against the forward passes really spent, for any methods. It trains nothing."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from redraft.decoding.correct import Corrector
from redraft.errors import RedraftError
from redraft.settings import INTERNAL, Steps, settings
from redraft.studies import methods
from redraft.studies.base import Findings, Outcome, Start, Study, chart
from redraft.studies.curves import Point, at_budget, forwards_to_reach
from redraft.studies.methods import Build, Methods
from redraft.studies.results import Results
from redraft.studies.setting import Setting
from redraft.tasks.files.rows import read_yaml


@settings
class Frontier(Study):
    """Runs each method at each budget, unless the method sets ``sampler.steps`` itself.

    Attributes:
        path: a YAML map from a method's name to its dotted options. None is every built-in method.
        budgets: forward passes, correction included. None spreads some over the window's length.
        baseline: the method that the others are paired with. None is the first.
        targets: the qualities for which to give the forwards needed. None is 0.5, 0.9 and 0.99 for
            accuracy, and else the best that the baseline reaches.
        build: makes a method from its options.
        planner: the folder of a planner to add as a method.
    """

    path: Path | None = None
    budgets: Annotated[list[Steps], Field(min_length=1)] | None = None
    baseline: str | None = None
    targets: list[float] | None = None
    build: Build | None = field(default=None, metadata=INTERNAL)
    planner: str | None = field(default=None, metadata=INTERNAL)

    @cached_property
    def _options(self) -> dict[str, Any]:
        listed = {} if self.path is None else read_yaml(self.path)
        if not isinstance(listed, dict) or (self.path and not listed):
            raise RedraftError(f"{self.path} should map each method's name to its options.")
        if self.planner and "planner" in listed:
            raise RedraftError(
                f"{self.path} has a method 'planner', and planner.path adds another."
            )
        return listed | ({"planner": {"planner.path": self.planner}} if self.planner else {})

    @cached_property
    def _listed(self) -> Methods:
        found: Methods = {}
        for name, options in self._options.items():
            try:
                assert self.build is not None
                for label, variant in methods.expanded(
                    str(name), methods.dotted(options), self.build
                ):
                    found.setdefault(label, []).append(variant)
            except RedraftError as error:
                raise RedraftError(f"The method '{name}': {error}") from error
        return found

    def identity(self) -> dict[str, Any]:
        return {"budgets": self.budgets, "built in": self.path is None, "methods": self._listed}

    def sets(self) -> Collection[str]:
        if self.path is None or not self._listed:
            return "sampler.steps", "correction"
        return {
            "sampler.steps",
            *set.intersection(*(set(methods.dotted(o)) for o in self._options.values())),
        }

    def _budgets(self, length: int) -> list[int]:
        parts = (16, 8, 4, 2) if length > 64 else (8, 6, 5, 4, 3, 2, 1)
        return sorted(set(self.budgets or (max(1, round(length / part)) for part in parts)))

    def settings(self, start: Start) -> list[Setting]:
        found = self._listed
        if self.path is None:
            found = methods.built_in(start.unmask(), start.gaps, start.noise, start.infills) | found
        if self.baseline not in (None, *found):
            raise RedraftError(f"study.baseline should be one of: {'; '.join(found)}.")
        return [
            s for name, variants in found.items() for s in self._settings_of(name, variants, start)
        ]

    def _settings_of(
        self, name: str, variants: Sequence[methods.Variant], start: Start
    ) -> Iterator[Setting]:
        for number, (sampler, corrector, knob) in enumerate(variants):
            seed = sum(other.knob == knob for other in variants[:number])
            spent = 0  # What edits of words cost depends on the text, and shows in the result.
            if isinstance(corrector, Corrector):
                spent = corrector.steps * corrector.round_cost(start.noise)
            budgets = [
                budget
                for budget in self._budgets(start.gaps)
                if budget >= spent + sampler.fewest_steps
            ]
            if not (knob or budgets or self.path is None):
                raise RedraftError(
                    f"The method '{name}' spends every budget on correction: {spent} forwards."
                )
            points = (
                {knob: sampler}
                if knob
                else {f"budget={b}": replace(sampler, steps=b - spent) for b in budgets}
            )
            for point, own in points.items():
                labels = {"method": name, "setting": point}
                yield Setting(
                    f"{name} {point} #{seed + 1}" if seed else f"{name} {point}",
                    own,
                    corrector,
                    start.seed,
                    labels,
                )

    def analyse(self, start: Start, rows: Sequence[Outcome], results: Results) -> Findings:
        quality, budgets = start.quality, self._budgets(start.gaps)
        curves: dict[str, list[Point]] = {}
        for row in sorted(rows, key=lambda row: row.estimates["forwards"].value):
            point = Point(row.estimates["forwards"].value, quality.of(row.estimates))
            curves.setdefault(row.labels["method"], []).append(point)
        curves = {row.labels["method"]: curves[row.labels["method"]] for row in rows}
        baseline = self.baseline or next(iter(curves))
        values = {name: {b: at_budget(curve, b) for b in budgets} for name, curve in curves.items()}
        leads = {
            name: {
                b: own and base and own - base
                for (b, own), base in zip(row.items(), values[baseline].values(), strict=True)
            }
            for name, row in values.items()
            if name != baseline
        }
        best = (max if quality.higher_is_better else min)(p.quality.value for p in curves[baseline])
        targets = self.targets or ([0.5, 0.9, 0.99] if quality.name == "accuracy" else [best])
        needed = {
            name: {
                f"{x:.4g}": forwards_to_reach(curve, x, quality.higher_is_better) for x in targets
            }
            for name, curve in curves.items()
        }
        main, paired = f"{quality.name} by forwards", f"Paired difference from {baseline}"
        findings = Findings(
            ["Between two settings, a method is read off the line that joins them."]
        )
        tables: dict[str, dict[str, Any]] = {main: values, paired: leads}
        for title, cells in (tables | {f"Forwards to reach {quality.name}": needed}).items():
            if cells:
                findings.tables[title] = [
                    {"method": name, **{str(column): x for column, x in row.items()}}
                    for name, row in cells.items()
                ]
        findings.higher_is_better[main] = quality.higher_is_better
        points = ((name, *point) for name, curve in curves.items() for point in curve)
        findings.charts[main] = chart(
            "forward passes", quality.name, points, log_x=True, ticks=budgets
        )
        if differences := [
            (name, b, x) for name, row in leads.items() for b, x in row.items() if x
        ]:
            label = f"{quality.name}, less that of {baseline}"
            findings.charts["Paired difference"] = chart(
                "forward passes", label, differences, log_x=True, ticks=budgets
            )
        return findings
