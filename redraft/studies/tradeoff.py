"""What a grid says about the trade between quality and fidelity to the draft."""

from collections.abc import Sequence

import numpy as np

from redraft.studies import pareto
from redraft.studies.base import Findings, Outcome, chart, gain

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
        findings.notes.append("BLEU / 100 stands in for similarity, which metrics=text measures.")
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


def _similarity(row: Outcome) -> float:
    measured = row.estimates.get("similarity")
    return measured.value if measured else row.estimates["bleu"].value / 100


def add_frontier(findings: Findings, rows: Sequence[Outcome], quality: str, floor: float) -> None:
    """The Pareto frontier, its knees, and the best setting above a similarity ``floor``."""
    stages = (f"draft/{quality}", f"final/{quality}")
    gains = [gain(row.estimates[stages[0]], row.estimates[stages[1]], quality) for row in rows]
    points = [(_similarity(row), better.value) for row, better in zip(rows, gains, strict=True)]
    path, knees = pareto.frontier(points), pareto.knees(points)
    label = f"{quality} gain ({'points' if quality == 'accuracy' else '%'})"
    findings.tables["Pareto frontier"] = [
        {
            "setting": _trajectory(rows[i]),
            "steps": rows[i].labels.get("steps"),
            "similarity": points[i][0],
        }
        | {label: gains[i], "knee": "yes" * (i in knees)}
        for i in path
    ]
    marks = [(_selector(row), *point) for row, point in zip(rows, points, strict=True)]
    marks += [("frontier", *points[i]) for i in path] + [("knees", *points[i]) for i in knees]
    dots = [*dict.fromkeys(map(_selector, rows)), "knees"]
    findings.charts["Pareto frontier"] = chart("similarity", label, marks, dots=dots)
    if knees:
        preferred = max(knees, key=lambda i: points[i][1])
        findings.notes.append(f"Preferred knee: {_arguments(rows[preferred])}")
    best = pareto.recommend(points, floor)
    if best is None or points[best][1] <= 0:
        findings.notes.append(f"No setting improves {quality} at a similarity of {floor} or more.")
    else:
        findings.notes.append(
            f"Recommended for a similarity of {floor} or more: {_arguments(rows[best])} "
            f"(similarity {points[best][0]:.3f}, {label} {points[best][1]:.1f})"
        )
