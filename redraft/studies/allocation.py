"""How to split a budget of forward passes between denoising and correction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field, PositiveInt

from redraft.settings import settings
from redraft.studies.base import Findings, Outcome, Start, Study, chart, gain
from redraft.studies.results import Results
from redraft.studies.setting import Setting


@settings
class Allocation(Study):
    """Denoising gets a share r of each budget, and correction the rest.

    A round of correction by probing counts as all of its forward passes. What a setting really
    spent is reported too: it is less where a step is skipped or a text converges.
    """

    budgets: Annotated[list[PositiveInt], Field(min_length=1)]
    shares: list[Annotated[float, Field(gt=0, le=1)]]

    def settings(self, start: Start) -> list[Setting]:
        corrector, found = start.correction(), []
        cost = corrector.groups if corrector.probes(start.noise) else 1
        for budget in dict.fromkeys(self.budgets):
            for share in sorted({*self.shares, 1.0}):
                steps = max(1, round(budget * share))
                parts = (
                    replace(start.sampler, steps=steps),
                    replace(corrector, steps=(budget - steps) // cost),
                )
                found.append(Setting.labelled(*parts, start.seed, budget=budget, r=share))
        return found

    def analyse(self, start: Start, rows: Sequence[Outcome], results: Results) -> Findings:
        quality = self.quality_among(rows[0].estimates)
        scores = {
            (row.labels["budget"], row.labels["r"]): row.estimates[f"final/{quality}"]
            for row in rows
        }
        gains = {
            (budget, r): gain(scores[budget, 1.0], score, quality)
            for (budget, r), score in scores.items()
        }
        label = f"gain over r=1 ({'points' if quality == 'accuracy' else '%'})"
        table = [
            {
                **row.labels,
                "forwards": row.estimates["forwards"].value,
                quality: scores[key],
                label: gains[key],
            }
            for row, key in zip(rows, scores, strict=True)
        ]
        notes = []
        for budget in dict.fromkeys(self.budgets):
            _, best = max(
                (key for key in gains if key[0] == budget), key=lambda key: gains[key].value
            )
            notes.append(
                f"At {budget} forwards the best share is r={best}: {label} "
                f"{gains[budget, best].value:.1f}."
            )
        points = ((f"{budget} forwards", r, score) for (budget, r), score in scores.items())
        return Findings(
            notes,
            {"Allocation": table},
            {"Allocation": chart("denoising share r", quality, points)},
        )
