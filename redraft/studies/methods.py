"""The methods that a frontier compares: a user's from a YAML file, or every built-in one."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple, cast

from redraft.decoding.ancestral import Ancestral
from redraft.decoding.correct import Corrector
from redraft.decoding.correction import Correction
from redraft.decoding.orders import EntropyBound
from redraft.decoding.remdm import Remdm
from redraft.decoding.sampler import Sampler
from redraft.decoding.unmask import Unmask
from redraft.diffusion.noise import Noise
from redraft.errors import RedraftError
from redraft.planning.baselines import heuristics

MAX_VARIANTS = 1000
_GROUPS = ("sampler", "correction", "planner")


class Variant(NamedTuple):
    """A way to decode. ``knob`` names a point of a method that sets its own steps."""

    sampler: Sampler
    corrector: Correction | None = None
    knob: str | None = None


_TAKE_LISTS = ("correction.protect", "correction.keep")
Build = Callable[[Mapping[str, Any]], Variant]
# Variants with the same knob are seeds of one point: planners that were trained alike.
Methods = dict[str, list[Variant]]


def flattened(options: Mapping[str, Any], groups: Collection[str]) -> dict[str, Any]:
    """With dotted names for the options that are nested under one of the ``groups``."""
    flat: dict[str, Any] = {}
    for name, value in options.items():
        is_nested = name in groups and isinstance(value, Mapping)
        flat |= {f"{name}.{k}": x for k, x in value.items()} if is_nested else {name: value}
    return flat


def dotted(options: Any) -> dict[str, Any]:
    """A method's options, checked and ``flattened``."""
    if not isinstance(options or {}, Mapping):
        raise RedraftError(f"it should map options to values, and is {options!r:.60}.")
    for name in options or {}:
        if str(name).partition(".")[0] not in _GROUPS:
            raise RedraftError(f"'{name}' is not an option of {', '.join(_GROUPS)}.")
    return flattened(options or {}, _GROUPS)


def expanded(name: str, options: Mapping[str, Any], build: Build) -> Iterator[tuple[str, Variant]]:
    """A list of values gives several methods, or with ``sampler.steps`` the points of one."""

    def is_varied(option: str) -> bool:
        return isinstance(options[option], list) and option not in _TAKE_LISTS

    varied = list(filter(is_varied, options))
    if not 0 < math.prod(len(options[option]) for option in varied) <= MAX_VARIANTS:
        raise RedraftError(f"its lists should give 1 to {MAX_VARIANTS:,} combinations.")
    for values in product(*(options[option] for option in varied)):
        chosen = dict(zip(varied, values, strict=True))
        variant = build({**options, **chosen})
        label = " ".join(
            f"{k.rpartition('.')[2]}={x}" for k, x in chosen.items() if k != "planner.path"
        )
        if "sampler.steps" in options:
            yield name, variant._replace(knob=label or f"steps={options['sampler.steps']}")
        else:
            yield f"{name} ({label})" if label else name, variant


def built_in(sampler: Unmask, length: int, noise: Noise, infills: bool) -> Methods:
    """Every method that needs no training, for a window with ``length`` positions to fill."""
    fixed: dict[str, Sampler] = {**heuristics(sampler, length, noise, infills)}
    plain = cast(Unmask, fixed["confidence"])
    if sampler.order != "confidence" or sampler.eos_anneal not in (None, 1, plain.eos_anneal):
        fixed["your sampler"] = sampler
    fixed |= {
        "random": replace(plain, order="random"),
        "progressive": replace(plain, schedule="progressive"),
    }
    if sampler.anchor is None:  # These two know no blocks.
        fixed["ancestral"] = Ancestral(length=sampler.length)
        fixed["ReMDM"] = Remdm(length=sampler.length, temperature=sampler.temperature or 0.0)
    if not sampler.approximates:
        fixed["confidence, remasked"] = replace(plain, revise="remask")
    methods = {name: [Variant(method)] for name, method in fixed.items()}
    for rounds in (1, 2):
        corrector = Corrector(steps=rounds, k=8, temperature=0.0, min_gain=1.0)
        methods[f"confidence, corrected {'once' if rounds == 1 else 'twice'}"] = [
            Variant(plain, corrector)
        ]
    slow = replace(plain, steps=length)
    methods["threshold, any steps"] = [
        Variant(replace(slow, threshold=p), knob=f"threshold={p}")
        for p in (0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9, 0.99, 0.999)
    ]
    methods["entropy bound"] = [
        Variant(replace(slow, order=EntropyBound(x)), knob=f"gamma={x}") for x in (8, 4, 2, 1, 0.1)
    ]
    return methods
