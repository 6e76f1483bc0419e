"""How to split a budget of forward passes between denoising and correction."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from math import isfinite
from typing import Annotated

from pydantic import Field

from redraft.decoding.correct import Corrector
from redraft.errors import RedraftError
from redraft.metrics.intervals import Estimate
from redraft.settings import Steps, settings
from redraft.studies.base import Findings, Outcome, Start, Study, chart
from redraft.studies.results import Results
from redraft.studies.setting import Setting


@settings
class Allocation(Study):
    """Denoising gets a share r of each budget, and correction the rest.

    A round of correction by probing counts as all of its forward passes. What a setting really
    spent is reported too: it is less where a step is skipped or a text converges.
    """

    budgets: Annotated[list[Steps], Field(min_length=1)]
    shares: list[Annotated[float, Field(gt=0, le=1)]]

    def settings(self, start: Start) -> list[Setting]:
        corrector, found = start.correction(), []
        if not isinstance(corrector, Corrector):
            raise RedraftError(
                "A round of correction=careful has no fixed cost, so it cannot share a budget. "
                "Use another correction, or study=frontier."
            )
        cost = corrector.round_cost(start.noise)
        for budget in dict.fromkeys(self.budgets):
            for share in sorted({*self.shares, 1.0}):
                steps = max(1, round(budget * share))
                parts = (
                    replace(start.sampler, steps=steps),
                    replace(corrector, steps=(budget - steps) // cost),
                )
                found.append(Setting.labelled(*parts, start.seed, budget=budget, r=share))
        return found

    def sets(self) -> Collection[str]:
        return "sampler.steps", "correction.steps"

    def analyse(self, start: Start, rows: Sequence[Outcome], results: Results) -> Findings:
        quality, label = start.quality, f"{start.quality.gain_name} over r=1"
        cells = {(row.labels["budget"], row.labels["r"]): row for row in rows}

        def gains(among: Sequence[int] | None) -> dict[tuple[int, float], Estimate]:
            scores = {k: quality.of(results.estimates(r.names, among)) for k, r in cells.items()}
            return {(b, r): quality.gain(scores[b, 1.0], x) for (b, r), x in scores.items()}

        table = [
            {
                **row.labels,
                "forwards": row.estimates["forwards"].value,
                quality.name: quality.of(row.estimates),
                label: gain,
            }
            for row, gain in zip(rows, gains(None).values(), strict=True)
        ]
        notes = []
        if all(halves := results.halves()):
            choosing, reporting = map(gains, halves)
            for budget in dict.fromkeys(self.budgets):
                defined = [k for k, x in choosing.items() if k[0] == budget and isfinite(x.value)]
                if best := max(defined, key=lambda key: choosing[key].value, default=None):
                    notes.append(
                        f"At {budget} forwards the best share on half of the examples is "
                        f"r={best[1]}. On the other half, its {label} is {reporting[best]}."
                    )
        points = ((f"{b} forwards", r, quality.of(row.estimates)) for (b, r), row in cells.items())
        figure = chart("denoising share r", quality.name, points)
        return Findings(notes, {"Allocation": table}, {"Allocation": figure})
