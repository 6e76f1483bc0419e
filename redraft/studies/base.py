"""What a study is: a list of settings, and an analysis of their results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from redraft.decoding.correction import Correction
from redraft.decoding.sampler import Sampler
from redraft.decoding.unmask import Unmask
from redraft.diffusion.noise import Noise
from redraft.errors import RedraftError
from redraft.metrics.base import Summed
from redraft.metrics.intervals import Estimate
from redraft.planning.opening_planner import OpeningPlanner
from redraft.settings import settings
from redraft.studies.results import Estimates, Results
from redraft.studies.setting import Setting

# In order of preference.
QUALITIES = ("judge", "accuracy", "gen_ppl", "self_ppl")


class Quality(NamedTuple):
    """The metric that a study judges by."""

    name: str
    higher_is_better: bool

    @property
    def gain_name(self) -> str:
        """What ``gain`` gives, for a table."""
        return "accuracy gain" if self.name == "accuracy" else f"relative {self.name} gain"

    def of(self, estimates: Estimates, stage: str = "final") -> Estimate:
        """Its value among a setting's estimates."""
        return estimates[f"{stage}/{self.name}"]

    def gain(self, before: Estimate, after: Estimate) -> Estimate:
        """The paired improvement: in accuracy itself, and else as a share of ``before``."""
        change = after - before if self.higher_is_better else before - after
        if self.name == "accuracy":
            return change
        with np.errstate(divide="ignore", invalid="ignore"):
            value = float(np.divide(change.value, abs(before.value)))
            return Estimate(value, change.resampled / abs(before.resampled))


@dataclass(frozen=True)
class Start:
    """The configuration that a study varies.

    Attributes:
        planner: gives the planner for a sampler and a seed, training it first if need be.
        gaps, infills: the most positions that an example fills, and whether in given text.
    """

    sampler: Sampler
    corrector: Correction | None
    seed: int
    noise: Noise
    end_ids: tuple[int, ...]
    planner: Callable[[Unmask, int], OpeningPlanner]
    quality: Quality = field(default=Quality("accuracy", True))
    gaps: int = 0
    infills: bool = False

    def unmask(self) -> Unmask:
        """The sampler, which must be ``Unmask``."""
        if not isinstance(self.sampler, Unmask):
            raise RedraftError("This study needs sampler=unmask.")
        return self.sampler

    def correction(self) -> Correction:
        """The corrector, which must not be none."""
        if self.corrector is None:
            raise RedraftError("This study needs a correction other than none.")
        return self.corrector


class Outcome(NamedTuple):
    """The settings that share these labels, pooled."""

    labels: Mapping[str, Any]
    names: list[str]
    estimates: Estimates


@dataclass
class Findings:
    """Sentences, tables and charts, as plain data that a report can draw again later.

    A table's cell is a number, a string or an ``Estimate``. For a chart, see ``chart``.
    ``higher_is_better`` names the tables in which each column has a best value.
    """

    notes: list[str] = field(default_factory=list)
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    charts: dict[str, dict[str, Any]] = field(default_factory=dict)
    higher_is_better: dict[str, bool] = field(default_factory=dict)


def chart(
    x: str,
    y: str,
    points: Iterable[tuple[str, float, float | Estimate]],
    *,
    dots: Sequence[str] = (),
    log_x: bool = False,
    ticks: Sequence[float] = (),
) -> dict[str, Any]:
    """Lines through (series, x, y) points. An ``Estimate`` shows its interval.

    The series in ``dots`` get no line.
    """
    series: dict[str, list[tuple[float, float | Estimate]]] = {}
    for name, at, value in points:
        series.setdefault(name, []).append((at, value))
    return {
        "x": x,
        "y": y,
        "series": series,
        "dots": list(dots),
        "log_x": log_x,
        "ticks": list(ticks),
    }


@settings
class Study(ABC):
    """``quality`` is the metric to judge by. None is the first measured one of ``QUALITIES``."""

    quality: str | None = None

    uses_planners: ClassVar[bool] = False

    @property
    def varies_denoising(self) -> bool:
        """Whether its settings differ in the sampler."""
        return True

    @abstractmethod
    def settings(self, start: Start) -> list[Setting]:
        """Every way to decode that the study compares."""

    @abstractmethod
    def analyse(self, start: Start, rows: Sequence[Outcome], results: Results) -> Findings:
        """What follows from the outcomes of ``settings``."""

    def identity(self) -> dict[str, Any]:
        """What decides the settings. What only steers the analysis may change between starts."""
        return {name: value for name, value in asdict(self).items() if name != "quality"}

    def required_metrics(self) -> Sequence[str]:
        """The metrics that ``analyse`` reads, besides the quality."""
        return ()

    def sets(self) -> Collection[str]:
        """The options and groups that the study sets itself or has no use for."""
        return ()

    def quality_among(self, measured: Mapping[str, type[Summed]]) -> Quality:
        """The quality metric. Raises if a metric that the study needs is not measured."""
        name = self.quality or next((name for name in QUALITIES if name in measured), QUALITIES[2])
        for needed in (name, *self.required_metrics()):
            if needed not in measured:
                raise RedraftError(
                    f"This study needs the metric '{needed}'. Choose another task, metrics or "
                    "study.quality."
                )
        direction = measured[name].higher_is_better
        if direction is None or measured[name].compares:
            raise RedraftError(
                f"study.quality cannot be '{name}'. It needs a metric of one text, whose class "
                "sets higher_is_better."
            )
        return Quality(name, direction)


def pooled(settings: Sequence[Setting], results: Results) -> list[Outcome]:
    """One row for each distinct set of labels."""
    groups: dict[str, list[Setting]] = {}
    for setting in settings:
        groups.setdefault(repr(setting.labels), []).append(setting)
    names = [(group[0].labels, [setting.name for setting in group]) for group in groups.values()]
    return [Outcome(labels, repeats, results.estimates(repeats)) for labels, repeats in names]
