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
    "pdf.fonttype": 42,  # Conferences refuse the default, Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "redraft",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}
# Okabe and Ito's colours, which stay apart under colour blindness. Markers do so in grey.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vP"
_DASHES = ("-", "--", ":", "-.")
_MOST_IN_LEGEND, _MOST_MARKED = 30, 40


def _part(points: list[Any], name: str) -> Any:
    values = (
        y[name] if isinstance(y, Mapping) else y if name == "value" else None for _, y in points
    )
    return np.array(list(values), dtype=float)


def _add_series(axes: Any, index: int, name: str, points: list[Any], dots: bool) -> None:
    x, colour = np.array([x for x, _ in points], dtype=float), _COLOURS[index % len(_COLOURS)]
    y, low, high = (_part(points, part) for part in ("value", "low", "high"))
    style = {
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 3.5 * (dots or len(x) < _MOST_MARKED),
    }
    style |= {"marker": "*", "markersize": 13} if name == "knees" else {}
    line = "none" if dots else _DASHES[index // len(_COLOURS) % len(_DASHES)]
    # Matplotlib hides a label that starts with an underscore.
    axes.plot(x, y, linestyle=line, linewidth=1.2, color=colour, label=f" {name}", **style)
    if len(x) < _MOST_MARKED:
        axes.vlines(x, low, high, color=colour, linewidth=0.8, alpha=0.7)
    else:
        axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)


def draw(title: str, chart: Mapping[str, Any]) -> tuple[str, bytes]:
    """A chart, in the form of ``studies.base.chart``, as SVG and as PDF with no title."""
    with mpl.rc_context(_STYLE):
        count = len(chart["series"])
        figure = Figure(
            figsize=(6.5, max(3.2, 0.17 * count * (count <= _MOST_IN_LEGEND))), layout="constrained"
        )
        axes = figure.subplots()
        for index, (name, points) in enumerate(chart["series"].items()):
            _add_series(axes, index, name, points, name in chart["dots"])
        if chart["log_x"]:
            axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
            axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        if chart.get("ticks"):
            axes.set_xticks(chart["ticks"])
            axes.minorticks_off()
        axes.set(xlabel=chart["x"], ylabel=chart["y"])
        if 1 < count <= _MOST_IN_LEGEND:
            figure.legend(loc="outside right upper", frameon=False, fontsize=7, handlelength=2.6)
        svg, pdf = io.StringIO(), io.BytesIO()
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        axes.set_title(title)
        unsigned = dict.fromkeys(("Date", "Creator", "Type", "Format"))
        figure.savefig(svg, format="svg", metadata=unsigned)
    return svg.getvalue(), pdf.getvalue()
