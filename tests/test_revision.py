"""Revision while denoising, and the orders and samplers that a reviewer would ask for."""

import math
from itertools import pairwise

import pytest
import torch
from support import Scripted, denoised, script

from redraft import Pipeline, RedraftError
from redraft.decoding.orders import EntropyBound
from redraft.decoding.remdm import Remdm
from redraft.decoding.unmask import Unmask
from redraft.tasks import Arithmetic, Example


def reveal_steps(table, **settings):
    sampler = Unmask(**{"length": len(table), "steps": len(table)} | settings)
    return denoised(sampler, Scripted.saying(table), [[]]).revealed_at[0].tolist()


def coins(*chances):
    return script(*({1: math.log(p), 2: math.log(1 - p)} for p in chances))


def test_spaced_never_reveals_neighbours_before_the_last_step():
    table = coins(0.7, 0.9, 0.95, 0.8, 0.6, 0.55)
    assert reveal_steps(table, steps=2) == [1, 0, 0, 0, 1, 1]
    assert reveal_steps(table, steps=2, order="spaced") == [0, 1, 0, 1, 0, 1]


def test_the_entropy_bound_leaves_out_the_largest_entropy():
    table = coins(0.999, 0.99, 0.6, 0.55, 0.51)  # Entropies of 0.008, 0.056 and about 0.68.
    assert reveal_steps(table, order=EntropyBound(0.1)) == [0, 0, 0, 1, 2]
    assert reveal_steps(table, order=EntropyBound(0.8)) == [0, 0, 0, 0, 1]


def test_a_threshold_works_with_any_order():
    assert reveal_steps(coins(0.6, 0.7, 0.95, 0.8), order="left_to_right", threshold=0.9) == [
        0,
        1,
        0,
        2,
    ]
    assert reveal_steps(coins(0.6, 0.7, 0.8, 0.9), steps=3, schedule="single") == [2, 2, 1, 0]


class Wavering(Scripted):
    """After its first pass it prefers the id 3 at position 0, by 2 nats."""

    def hidden(self, *arguments):
        if self.batches:
            self.script[0, 3] = 2.0
        return super().hidden(*arguments)


@pytest.mark.parametrize(
    ("revise", "margin", "token", "step"),
    [("none", 1, 1, 0), ("replace", 1, 3, 1), ("replace", 3, 1, 0), ("remask", 1, 3, 2)],
)
def test_a_token_is_revised_in_the_pass_that_reveals(revise, margin, token, step):
    backbone = Wavering.saying(script(*[{1: 0}] * 24, vocabulary=258), like="gidd")
    sampler = Unmask(length=4, steps=4, order="left_to_right", revise=revise, revise_margin=margin)
    state = denoised(sampler, backbone, [[]])
    assert state.tokens[0].tolist() == [token, 1, 1, 1] and state.revealed_at[0, 0] == step
    assert len(backbone.batches) == 4 == state.forwards


def test_revision_beats_the_same_order_without_it(mini):
    task, accuracy = Arithmetic(limit=200), {}
    for revise in ("none", "replace"):
        records = Pipeline(mini, Unmask(order="left_to_right", revise=revise)).run(task.examples())
        accuracy[revise] = sum(task.rewards(task.examples(), [r.text for r in records])) / 200
    assert accuracy["replace"] > accuracy["none"] + 0.2


def test_a_mask_only_model_remasks_at_random_and_cannot_replace(golden):
    backbone, examples = golden["llada"], [Example(str(n), str(n), "Hi") for n in range(8)]
    sampler = Unmask(length=32, steps=16, revise="remask")
    states = list(sampler.run(backbone, sampler.start(backbone, examples, 0)))
    assert any((a.masked < b.masked).any() for a, b in pairwise(states))
    assert not states[-1].masked.any()
    with pytest.raises(RedraftError, match=r"use sampler\.revise=remask"):
        Pipeline(backbone).generate("Hi", length=4, revise="replace")


def test_remdm_keeps_the_share_of_masks(golden):
    backbone, examples = golden["llada"], [Example(str(n), str(n)) for n in range(64)]
    sampler = Remdm(length=64, steps=4, eta=0.3)
    states = list(sampler.run(backbone, sampler.start(backbone, examples, 0)))
    shares = torch.stack([state.masked.float().mean() for state in states])
    assert shares.tolist() == pytest.approx([0.75, 0.5, 0.25, 0], abs=0.03)
    again = (states[1].masked & ~states[0].masked).sum() / (~states[0].masked).sum()
    assert again == pytest.approx(0.3, abs=0.05)
