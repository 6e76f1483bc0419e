"""Draw the charts that a study describes."""

import io
from collections.abc import Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "redraft",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}
_DASHES = ("-", "--", ":")
_MOST_IN_LEGEND = 24


def _part(points: list[Any], name: str) -> Any:
    values = (
        y[name] if isinstance(y, Mapping) else y if name == "value" else None for _, y in points
    )
    return np.array(list(values), dtype=float)


def draw(title: str, chart: Mapping[str, Any]) -> str:
    """A chart, in the form of ``studies.base.chart``, as SVG."""
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(7, 3.6), layout="constrained")
        axes = figure.subplots()
        for index, (name, points) in enumerate(chart["series"].items()):
            x, colour = np.array([x for x, _ in points], dtype=float), f"C{index % 10}"
            line = "none" if name in chart["dots"] else _DASHES[index // 10 % 3]
            marker, size = (
                ("*", 13) if name == "knees" else ("o", 3.5 if len(x) < 40 or line == "none" else 0)
            )
            axes.plot(
                x,
                _part(points, "value"),
                linestyle=line,
                marker=marker,
                markersize=size,
                color=colour,
                label=name,
            )
            axes.fill_between(
                x,
                _part(points, "low"),
                _part(points, "high"),
                color=colour,
                alpha=0.15,
                linewidth=0,
            )
        if chart["log_x"]:
            axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
            axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        axes.set(title=title, xlabel=chart["x"], ylabel=chart["y"])
        if 1 < len(chart["series"]) <= _MOST_IN_LEGEND:
            figure.legend(loc="outside right upper", frameon=False, fontsize=7)
        svg = io.StringIO()
        figure.savefig(
            svg,
            format="svg",
            metadata={"Date": None, "Creator": None, "Type": None, "Format": None},
        )
    return svg.getvalue()
