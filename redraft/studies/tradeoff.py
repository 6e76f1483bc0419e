"""What a grid says about the trade between quality and fidelity to the draft."""

from collections.abc import Sequence

import numpy as np

from redraft.metrics.intervals import Estimate
from redraft.studies import pareto
from redraft.studies.base import Findings, Outcome, Quality, chart

_CURVES = ("final/gen_ppl", "final/self_ppl", "final/self_accuracy", "final/entropy", "similarity")


def r_squared(x: Sequence[float], y: Sequence[float]) -> float:
    """The share of variance that a straight line explains. NaN if either side is constant."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.corrcoef(x, y)[0, 1] ** 2) if len(x) > 1 else np.nan


def _selector(row: Outcome) -> str:
    return str(row.labels.get("selector", "all"))


def _trajectory(row: Outcome) -> str:
    labels = (f"{name}={value}" for name, value in row.labels.items() if name != "steps")
    return " ".join(labels).replace("selector=", "").replace("temperature", "τ")


def _arguments(row: Outcome) -> str:
    """A row's settings, as they are typed."""
    names = (name if "." in name else f"correction.{name}" for name in row.labels)
    return " ".join(f"{name}={x}" for name, x in zip(names, row.labels.values(), strict=True))


def add_curves(findings: Findings, rows: Sequence[Outcome], quality: str) -> None:
    """Each metric against the correction steps, one line a trajectory."""
    stepped = [row for row in rows if "steps" in row.labels]
    for name in dict.fromkeys([f"final/{quality}", *_CURVES]):
        if stepped and name in rows[0].estimates:
            label = name.removeprefix("final/")
            points = ((_trajectory(r), r.labels["steps"], r.estimates[name].value) for r in stepped)
            findings.charts[f"{label} by steps"] = chart("steps", label, points, log_x=True)


def add_fidelity(findings: Findings, rows: Sequence[Outcome]) -> None:
    """Similarity against BLEU, with its R², and against the changed tokens."""
    if "similarity" not in rows[0].estimates:
        findings.notes.append("BLEU stands in for similarity, which metrics=text measures.")
        return
    selectors = list(dict.fromkeys(map(_selector, rows)))
    for x in sorted({"bleu", "changed_tokens"} & rows[0].estimates.keys()):
        points = [
            (_selector(r), r.estimates[x].value, r.estimates["similarity"].value) for r in rows
        ]
        findings.charts[f"similarity by {x}"] = chart(x, "similarity", points, dots=selectors)
    table = findings.tables["BLEU against similarity"] = []
    for selector in dict.fromkeys([*selectors, "all"]):
        among = [row.estimates for row in rows if selector in ("all", _selector(row))]
        sides = ([estimates[name].value for estimates in among] for name in ("bleu", "similarity"))
        table.append({"selector": selector, "R²": r_squared(*sides)})


def _gains(rows: Sequence[Outcome], quality: Quality) -> list[Estimate]:
    """Over one set of drafts, or a setting with worse drafts would seem to gain more."""
    reference = quality.of(rows[0].estimates, "draft")
    return [quality.gain(reference, quality.of(row.estimates)) for row in rows]


def add_frontier(
    findings: Findings,
    choosing: Sequence[Outcome],
    rows: Sequence[Outcome],
    quality: Quality,
    floor: float,
) -> None:
    """The Pareto frontier, its knees, and the best setting above a similarity ``floor``.

    They are found in ``choosing``, and reported from ``rows``: the same settings on other examples.
    """
    fidelity, floor = (
        ("similarity", floor) if "similarity" in rows[0].estimates else ("bleu", 100 * floor)
    )

    def points_of(outcomes: Sequence[Outcome]) -> list[pareto.Point]:
        pairs = zip(outcomes, _gains(outcomes, quality), strict=True)
        return [(row.estimates[fidelity].value, gain.value) for row, gain in pairs]

    chosen_by, points, gains = points_of(choosing), points_of(rows), _gains(rows, quality)
    path, knees, label = pareto.frontier(chosen_by), pareto.knees(chosen_by), quality.gain_name
    findings.tables["Pareto frontier"] = [
        {
            "setting": _trajectory(rows[i]),
            "steps": rows[i].labels.get("steps"),
            fidelity: rows[i].estimates[fidelity],
            quality.name: quality.of(rows[i].estimates),
            label: gains[i],
            "knee": "yes" * (i in knees),
        }
        for i in path
    ]
    marks = [(_selector(row), *point) for row, point in zip(rows, points, strict=True)]
    marks += [("frontier", *points[i]) for i in path] + [("knees", *points[i]) for i in knees]
    dots = [*dict.fromkeys(map(_selector, rows)), "knees"]
    findings.charts["Pareto frontier"] = chart(fidelity, label, marks, dots=dots)
    findings.notes.append(
        "The frontier is chosen on half of the examples, and its figures are from the other half. "
        "Gains are over the drafts of the grid's first setting."
    )
    if knees:
        preferred = max(knees, key=lambda i: chosen_by[i][1])
        findings.notes.append(f"Preferred knee: {_arguments(rows[preferred])}")
    best, bar = pareto.recommend(chosen_by, floor), f"a {fidelity} of {floor:g} or more"
    if best is None or chosen_by[best][1] <= 0:
        findings.notes.append(f"No setting improves {quality.name} at {bar}.")
    else:
        findings.notes.append(
            f"Recommended for {bar}: {_arguments(rows[best])} "
            f"({fidelity} {points[best][0]:.3g}, {label} {gains[best]})"
        )
