"""How often a step would wait for a GPU, and that it compiles as one graph."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import pytest
import torch
from support import GOLDEN, state_of
from torch.utils._python_dispatch import TorchDispatchMode

from redraft import load_backbone
from redraft.decoding.adaptive import Adaptive
from redraft.decoding.ancestral import Ancestral
from redraft.decoding.correct import Corrector
from redraft.decoding.remdm import Remdm
from redraft.decoding.unmask import Unmask
from redraft.decoding.wino import Wino
from redraft.tasks import Example

EXAMPLES = [Example("a", "a", "1 +2 ?"), Example("b", "b", "Name a river.")]
# Their results, or the shapes of those, are read from the device.
READING = (
    "_local_scalar_dense nonzero masked_select equal is_nonzero bincount isin repeat_interleave"
)


class Waits(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.__name__.split(".")[0]
        indices = args[1] if name in ("index", "index_put", "index_put_") else ()
        by_mask = any(index is not None and index.dtype == torch.bool for index in indices)
        is_copy = name == "lift_fresh" and args[0].ndim  # From a Python list.
        if name in READING.split() or "unique" in name or by_mask or is_copy:
            self.found.append(name)
        return function(*args, **kwargs or {})


@contextmanager
def counting():
    tolist = torch.Tensor.tolist
    with (
        Waits() as waits,
        patch.object(torch.Tensor, "is_cpu", False),
        patch.object(torch.Tensor, "tolist", lambda x: waits.found.append("list") or tolist(x)),
    ):
        yield waits.found


@cache
def backbone_of(name):
    return load_backbone(GOLDEN / name)


def most_waits(stepper, backbone, state):
    stepper.step(backbone, state)  # Constants are copied to the device once.
    most = []
    while state.number < state.total:
        with counting() as found:
            state = stepper.step(backbone, state)
        most = max(most, found, key=len)
    return most


def started(name, sampler):
    backbone = backbone_of(name)
    sampler = sampler.resolved(backbone)
    return sampler, backbone, sampler.start(backbone, EXAMPLES, 0)


def test_the_count_sees_each_kind_of_wait():
    ones = torch.ones(3)
    with counting() as found:
        ones.tolist(), ones[ones > 0], bool(ones.any()), ones.new_tensor([1, 2]), ones.nonzero()
        ones + ones.sum()
    assert len(found) == 5


FIXED = Unmask(length=8, steps=4, block_length=4, temperature=1, stop_early=False)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        *((name, {}) for name in ("gidd", "llada", "dream", "qwen3_mdlm", "mdlm")),
        *(("llada", {"order": order}) for order in ("margin", "entropy", "left_to_right")),
        ("llada", {"eos_anneal": 3, "top_p": 0.9, "guidance": 1}),
        ("llada", {"cache": "prefix"}),
        ("dream", {"cache": "dual"}),
        ("gidd", {"revise": "replace"}),
    ],
)
def test_a_step_on_a_fixed_schedule_never_waits(name, changes):
    assert most_waits(*started(name, replace(FIXED, **changes))) == []


FREE = replace(FIXED, stop_early=True)


@pytest.mark.parametrize(
    ("name", "sampler"),
    [
        *((name, FREE) for name in ("gidd", "llada", "dream", "sdar", "qwen3_bd3lm")),
        *(("llada", replace(FREE, order=order)) for order in ("random", "spaced", "entropy_bound")),
        ("llada", replace(FREE, threshold=0.3, cache="dual")),
        ("gidd", replace(FREE, revise="remask", order="spaced")),
        ("sdar", replace(FREE, revise="replace", revise_threshold=0.3, revise_steps=2)),
        ("gidd", Ancestral(length=8, steps=4)),
        ("llada", Remdm(length=8, steps=4)),
        ("llada", Wino(length=8, block_length=4)),
        ("gidd_large", Adaptive(length=8, steps=4, block_length=4)),
    ],
)
def test_a_step_in_which_rows_can_finish_waits_once(name, sampler):
    assert most_waits(*started(name, sampler)) == ["list"]


@pytest.mark.parametrize(("name", "waits"), [("gidd", 1), ("llada", 2)])
def test_a_round_of_correction_waits_once_and_once_more_for_all_its_probes(name, waits):
    backbone = backbone_of(name)
    state = state_of(backbone, [[65], [66, 67]], torch.arange(65, 81).view(2, 8), total=3)
    assert most_waits(Corrector(min_gain=0.1), backbone, state) == ["list"] * waits


@pytest.mark.parametrize("name", ["gidd", "llada"])
def test_a_step_on_a_fixed_schedule_compiles_as_one_graph(name):
    sampler, backbone, state = started(name, replace(FIXED, eos_anneal=2))
    state = sampler.step(backbone, state)
    compiled = torch.compile(sampler.step, fullgraph=True, backend="eager")(backbone, state)
    assert compiled.tokens.equal(sampler.step(backbone, state).tokens)
    assert compiled.masked.sum() == state.masked.sum() - 4
