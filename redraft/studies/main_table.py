"""The planner paper's main table: every baseline, with the planner, annealing and both."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar

from pydantic import Field

from redraft.decoding.orders import Random
from redraft.decoding.unmask import Unmask
from redraft.planning.openings import TextFirst
from redraft.settings import Length, Size, Steps, settings
from redraft.studies.base import Findings, Outcome, Start, Study, chart
from redraft.studies.results import Results
from redraft.studies.setting import Setting

TOKEN_TEMPERATURE = 0.9
_ORDERS = {"top-1": "confidence", "margin": "margin"}


@settings
class MainTable(Study):
    """All rows of a budget share the backbone, the schedule and the steps, and none is corrected.

    Each seed trains two planners, with annealing and without, at ``sampler.steps`` and under
    top-1. As in the paper, they are reused at the other budgets, and here under margin too.

    Attributes:
        pool_sizes: further numbers of candidates, tried at ``sampler.steps``.
        block_length: of the semi-autoregressive baseline.
        repeats: how many seeds, counting from the run's, to average.
    """

    budgets: Annotated[list[Steps], Field(min_length=1)]
    pool_sizes: list[Size]
    eos_anneal: Annotated[float, Field(gt=1)]
    block_length: Length
    repeats: Annotated[int, Field(ge=1, le=100)]

    uses_planners: ClassVar[bool] = True

    def sets(self) -> Collection[str]:
        return "sampler.order", "sampler.eos_anneal", "sampler.block_length", "correction"

    def settings(self, start: Start) -> list[Setting]:
        plain = replace(start.unmask(), order="confidence", eos_anneal=1.0, block_length=None)
        found = []
        for seed in range(start.seed, start.seed + self.repeats):
            planners = {
                suffix: (anneal, start.planner(replace(plain, eos_anneal=anneal), seed))
                for suffix, anneal in (("", 1.0), (" +EOS", self.eos_anneal))
            }
            for steps in dict.fromkeys(self.budgets):
                for method, sampler in self._methods(replace(plain, steps=steps), planners):
                    # With no planner and no random draw, every seed would give the same text.
                    varies = sampler.opener or sampler.temperature or sampler.order == "random"
                    if varies or seed == start.seed:
                        labels: dict[str, Any] = {"method": method, "steps": steps}
                        found.append(Setting.labelled(sampler, None, seed, **labels))
            for size in dict.fromkeys(self.pool_sizes):
                for suffix, (anneal, planner) in planners.items():
                    opener = planner.with_candidates(size)
                    sampler = replace(plain, eos_anneal=anneal, opener=opener)
                    labels = {
                        "method": f"top-1{suffix} +planner",
                        "steps": plain.steps,
                        "pool": size,
                    }
                    found.append(Setting.labelled(sampler, None, seed, **labels))
        return found

    def _methods(self, plain: Unmask, planners: dict[str, Any]) -> Iterator[tuple[str, Unmask]]:
        for name, order in _ORDERS.items():
            for suffix, (anneal, planner) in planners.items():
                sampler = replace(plain, order=order, eos_anneal=anneal)
                yield name + suffix, sampler
                yield f"{name}{suffix} +planner", replace(sampler, opener=planner)
        for suffix, (anneal, _) in planners.items():
            text_first = replace(plain, eos_anneal=anneal, opener=TextFirst())
            yield f"top-1{suffix}, text first", text_first
        yield "random positions", replace(plain, order="random")
        yield f"temperature {TOKEN_TEMPERATURE}", replace(plain, temperature=TOKEN_TEMPERATURE)
        yield "random opening", replace(plain, opener=Random())
        yield "semi-AR", replace(plain, block_length=self.block_length)
        yield "left to right", replace(plain, order="left_to_right")

    def analyse(self, start: Start, rows: Sequence[Outcome], results: Results) -> Findings:
        quality, gain = start.quality.name, start.quality.gain
        main = {
            (r.labels["method"], r.labels["steps"]): r.estimates[f"final/{quality}"]
            for r in rows
            if "pool" not in r.labels
        }
        gains = {
            (method, steps): gain(main[method.removesuffix(" +planner"), steps], score)
            for (method, steps), score in main.items()
            if method.endswith("+planner")
        }
        findings = Findings(
            tables={f"{quality} by steps": _pivot(main), "The planner's paired gain": _pivot(gains)}
        )
        findings.charts["Main table"] = chart(
            "steps", quality, ((m, s, e.value) for (m, s), e in main.items()), log_x=True
        )
        findings.charts["The planner's paired gain"] = chart(
            "steps", start.quality.gain_name, ((*key, e) for key, e in gains.items()), log_x=True
        )
        pools = {
            (r.labels["method"], r.labels["pool"]): r.estimates[f"final/{quality}"]
            for r in rows
            if "pool" in r.labels
        }
        if pools:
            findings.tables[f"{quality} by pool size"] = _pivot(pools)
            findings.charts["Pool size"] = chart(
                "candidates", quality, ((*key, e) for key, e in pools.items()), log_x=True
            )
        return findings


def _pivot(cells: dict[tuple[str, int], Any]) -> list[dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {}
    for (method, column), value in cells.items():
        rows.setdefault(method, {"method": method})[str(column)] = value
    return list(rows.values())
