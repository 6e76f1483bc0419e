"""Why openings matter: proximity bias, end tokens first, and how much early steps decide."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from redraft.decoding.orders import Random
from redraft.decoding.unmask import Unmask
from redraft.errors import RedraftError
from redraft.metrics.intervals import Array, mean_of
from redraft.settings import settings
from redraft.studies import traces
from redraft.studies.base import Findings, Outcome, Start, Study, chart
from redraft.studies.main_table import TOKEN_TEMPERATURE
from redraft.studies.results import Results
from redraft.studies.setting import Setting


@settings
class Diagnostics(Study):
    """Traces of three orders, pass@k by where randomness enters, and anchored early steps.

    Attributes:
        draws: the attempts behind each pass@k and each anchor.
        random_at: where one step of random positions comes, as shares of the steps.
        anchors: the shares of the steps that stay fixed. They follow one random opening, and
            the later steps sample their tokens.
    """

    eos_anneal: Annotated[float, Field(gt=1)]
    draws: Annotated[int, Field(ge=2, le=256)]
    random_at: list[Annotated[float, Field(ge=0, lt=1)]]
    anchors: list[Annotated[float, Field(gt=0, lt=1)]]

    def sets(self) -> Collection[str]:
        sampler = (f"sampler.{name}" for name in ("order", "eos_anneal", "temperature"))
        return *sampler, "correction", "study.quality"

    def required_metrics(self) -> Sequence[str]:
        return ("accuracy",)

    def settings(self, start: Start) -> list[Setting]:
        if start.infills:
            raise RedraftError("The diagnostics trace an empty window, and take no infilling.")
        plain = replace(start.unmask(), order="confidence", eos_anneal=1.0, temperature=0.0)
        steps, warm = len(plain.plan), replace(plain, temperature=TOKEN_TEMPERATURE)
        traced = replace(plain, stop_early=False)  # A trace needs the step of every position.
        arms: list[tuple[str, str, int | None, Unmask]] = [
            ("trace", "top-1", None, traced),
            ("trace", "top-1 +EOS", None, replace(traced, eos_anneal=self.eos_anneal)),
            ("trace", "random order", None, replace(traced, order="random")),
        ]
        for draw in range(self.draws):
            for step in sorted({0, *(int(share * steps) for share in self.random_at)}):
                sampler = replace(plain, opener=Random(draw), opener_step=step)
                arms.append(("pass@k", f"random positions at step {step + 1}", draw, sampler))
            arms.append(
                ("pass@k", f"temperature {TOKEN_TEMPERATURE}", draw, replace(warm, draw=draw))
            )
            for fixed in sorted({max(1, int(share * steps)) for share in self.anchors}):
                sampler = replace(warm, opener=Random(0), greedy_steps=fixed, draw=draw)
                arms.append(("anchor", str(fixed), draw, sampler))
        return [
            Setting.labelled(s, None, start.seed, part=part, arm=arm, draw=draw)
            for part, arm, draw, s in arms
        ]

    def analyse(self, start: Start, rows: Sequence[Outcome], results: Results) -> Findings:
        rewards: dict[str, dict[str, list[Array]]] = defaultdict(lambda: defaultdict(list))
        for row in rows:
            rewards[row.labels["part"]][row.labels["arm"]].append(results.rewards(row.names[0]))
        findings = Findings()
        self._traces(
            start, [row for row in rows if row.labels["part"] == "trace"], results, findings
        )

        passes = {
            (arm, k): mean_of(traces.pass_at_k(np.stack(draws) == 1, k))
            for arm, draws in rewards["pass@k"].items()
            for k in range(1, self.draws + 1)
        }
        findings.charts["pass@k"] = chart(
            "k", "pass@k", ((*key, value) for key, value in passes.items())
        )
        findings.tables["pass@k"] = [
            {
                "randomness": arm,
                "pass@1": passes[arm, 1],
                f"pass@{self.draws}": passes[arm, self.draws],
            }
            for arm in rewards["pass@k"]
        ]

        led_right = rewards["pass@k"]["random positions at step 1"][0] == 1
        paths = {"right path": led_right, "wrong path": ~led_right}
        anchored = [
            (path, int(fixed), mean_of(np.stack(draws)[:, among]))
            for path, among in paths.items()
            for fixed, draws in rewards["anchor"].items()
            if among.any()
        ]
        findings.charts["Anchored early steps"] = chart("steps kept", "accuracy", anchored)
        findings.tables["Anchored early steps"] = [
            {"start": p, "steps kept": n, "accuracy": e} for p, n, e in anchored
        ]
        return findings

    def _traces(
        self, start: Start, rows: Sequence[Outcome], results: Results, findings: Findings
    ) -> None:
        stored: dict[str | None, list[dict[str, Any]]] = {row.names[0]: [] for row in rows}
        for record in results.samples:
            if record["setting"] in stored:
                stored[record["setting"]].append(record)
        table, positions, shares = [], [], []
        for row in rows:
            arm, records = row.labels["arm"], stored[row.names[0]]
            steps = np.array([record["revealed_at"] for record in records])
            ends = traces.is_end(np.array([r["tokens"] for r in records]), start.end_ids)
            places = np.broadcast_to(np.arange(steps.shape[1], dtype=float), steps.shape)
            positions += [
                (arm, step, mean) for step, mean in enumerate(traces.mean_by_step(places, steps), 1)
            ]
            shares += [
                (arm, step, mean) for step, mean in enumerate(traces.mean_by_step(ends, steps), 1)
            ]
            early = steps <= steps.max() // 2
            table.append(
                {
                    "order": arm,
                    "accuracy": row.estimates["final/accuracy"],
                    "text tokens": mean_of((1 - ends).sum(1)),
                    "end tokens, first half": mean_of((ends * early).sum(1) / early.sum(1)),
                    "distance to last reveal": mean_of(
                        [traces.distance_to_previous(trace) for trace in steps]
                    ),
                }
            )
        findings.tables["Orders"] = table
        findings.charts["Position revealed"] = chart("step", "mean position", positions)
        findings.charts["End-token share"] = chart(
            "step", "share of end tokens among those revealed", shares
        )
