"""Decode with many settings, and share the work that they have in common."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from redraft.decoding.correction import Correction
from redraft.decoding.sampler import Sampler
from redraft.pipeline import Pipeline
from redraft.records import Record
from redraft.tasks import Example


@dataclass(frozen=True)
class Setting:
    """One way to decode.

    Attributes:
        labels: its columns in a study's table. Settings with equal labels are repeats.
    """

    name: str
    sampler: Sampler
    corrector: Correction | None
    seed: int
    labels: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def labelled(
        cls, sampler: Sampler, corrector: Correction | None, seed: int, /, **labels: Any
    ) -> "Setting":
        """A setting that is named after its labels and its seed."""
        name = " ".join(
            f"{key}={value}" for key, value in {**labels, "seed": seed}.items() if value is not None
        )
        return cls(name, sampler, corrector, seed, labels)


def by_draft(settings: Iterable[Setting]) -> list[list[Setting]]:
    """Groups of settings whose drafts are the same."""
    groups: dict[tuple[Sampler, int], list[Setting]] = {}
    for setting in settings:
        groups.setdefault((setting.sampler, setting.seed), []).append(setting)
    return list(groups.values())


def decode(
    pipeline: Pipeline, group: Sequence[Setting], examples: Sequence[Example]
) -> Iterator[list[Record]]:
    """Each setting's records, in any order, for one group of ``by_draft``.

    The drafts are made once, and settings that differ only in their correction steps are
    snapshots of one trajectory.
    """
    pipeline = replace(pipeline, sampler=group[0].sampler, seed=group[0].seed)
    drafts = pipeline.draft(examples)
    trajectories: dict[Correction, list[tuple[int, str]]] = {}
    for setting in group:
        if setting.corrector is None:
            yield [replace(record, setting=setting.name) for record in drafts]
        else:
            stops = trajectories.setdefault(replace(setting.corrector, steps=0), [])
            stops.append((setting.corrector.steps, setting.name))
    for corrector, stops in trajectories.items():
        snapshots = pipeline.revise(examples, drafts, corrector, [steps for steps, _ in stops])
        for steps, name in stops:
            yield [replace(record, setting=name) for record in snapshots[steps]]
