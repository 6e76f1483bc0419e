import random
from dataclasses import replace

import pytest
import torch
from support import GOLDEN, Scripted, denoised, last, read_jsonl, script, state_of

from redraft import Pipeline, RedraftError
from redraft.backbones import base
from redraft.decoding import sight
from redraft.decoding.ancestral import Ancestral
from redraft.decoding.correct import Corrector
from redraft.decoding.orders import ORDERS, Order
from redraft.decoding.reader import Positions, Reader
from redraft.decoding.schedules import SCHEDULES, Step, plan, progressive
from redraft.decoding.unmask import Unmask
from redraft.tasks import Example

EOS, EOT = 257, 261
PROMPTS = ["", "a", "Hi there", "é", "12345", "abc", "Why?"]


def reveal_steps(table, **settings):
    sampler = Unmask(**{"length": len(table), "steps": len(table)} | settings)
    return denoised(sampler, Scripted.saying(table), [[]]).revealed_at[0].tolist()


@pytest.mark.parametrize("case", read_jsonl(GOLDEN / "llada" / "expected_decodes.jsonl"))
def test_llada_decodes_token_for_token(golden, case):
    settings = {name: case[name] for name in ("length", "steps", "block_length")}
    records = Pipeline(golden["llada"]).generate(
        [case["prompt"], "A longer prompt, to force padding."], **settings
    )
    assert records[0].tokens == case["tokens"]


@pytest.mark.parametrize("schedule", SCHEDULES.values())
def test_any_length_steps_and_blocks_reveal_everything_once(schedule):
    rng = random.Random(0)
    for _ in range(3000):
        length, steps, block = (
            rng.randint(1, 70),
            rng.randint(1, 80),
            rng.choice([None, rng.randint(1, 80)]),
        )
        planned, revealed = plan(length, steps, schedule, block), 0
        assert len(planned) == min(steps, length)
        for step in planned:
            assert step.reveals >= 1 and step.opens_block == (revealed == step.begin)
            assert step.begin <= revealed < (revealed := revealed + step.reveals) <= step.end
        assert revealed == length


def test_the_progressive_schedule_starts_slowly():
    counts = progressive(256, 32)
    assert counts == sorted(counts) and counts[0] < 8 < counts[-1]


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("confidence", [1, 0, 2]),
        ("margin", [2, 1, 0]),
        ("entropy", [0, 1, 2]),
        ("left_to_right", [0, 1, 2]),
    ],
)
def test_orders_rank_as_defined(order, expected):
    shares = [[0.51, 0.49], [0.6, 0.3, 0.1], [0.5] + [0.05] * 10]
    table = script(
        *({i: torch.tensor(p).log().item() for i, p in enumerate(row)} for row in shares)
    )
    assert reveal_steps(table, order=order) == expected


@pytest.mark.parametrize("temperature", [0.0, 1.0])
@pytest.mark.parametrize("order", ["confidence", "margin", "entropy"])
@pytest.mark.parametrize("end", [EOS, EOT])
def test_annealing_delays_both_end_tokens(end, order, temperature):
    table = script({end: 30, 1: 10}, {2: 10, 3: 0}, {2: 10, 3: 0})
    assert reveal_steps(table, order=order, temperature=temperature, eos_anneal=1)[0] == 0
    assert reveal_steps(table, order=order, temperature=temperature, eos_anneal=3)[0] == 2


def test_annealing_changes_no_token_and_promotes_no_end_token():
    table = script({EOS: -6, 1: -6.1}, {2: 1, 3: 0})
    state = denoised(Unmask(length=2, steps=2, eos_anneal=3), Scripted.saying(table), [[]])
    assert state.revealed_at.tolist() == [[1, 0]] and state.tokens.tolist() == [[EOS, 2]]


def test_the_head_runs_on_masked_rows_of_the_block_alone():
    backbone = Scripted.saying(script(*[{1: 0}] * 11))
    state = denoised(Unmask(length=8, steps=4, block_length=4), backbone, [[4, 5, 6]])
    assert backbone.head_rows == 4 + 2 + 4 + 2
    assert state.forwards.tolist() == [sum(backbone.batches)] == [4]


@pytest.mark.parametrize("name", ["gidd", "llada", "dream"])
@pytest.mark.parametrize(
    "sampler",
    [
        *(Unmask(length=12, steps=5, order=order, temperature=1, eos_anneal=2) for order in ORDERS),
        Unmask(length=12, steps=6, block_length=5),
        Unmask(length=12, steps=12, block_length=6, threshold=0.1),
        Ancestral(length=12, steps=6),
    ],
)
def test_tokens_do_not_depend_on_batch_or_order(golden, name, sampler):
    examples = [Example(str(i), str(i), prompt) for i, prompt in enumerate(PROMPTS)]

    def decode(batch_size):
        pipeline = Pipeline(
            golden[name], sampler, Corrector(steps=2, temperature=1, groups=2), 3, batch_size
        )
        return {
            record.id: record
            for record in pipeline.run(random.Random(batch_size).sample(examples, 7))
        }

    assert decode(1) == decode(2) == decode(7)


def test_seeds_and_repeats_draw_differently(golden):
    pipelines = (Pipeline(golden["gidd"], Ancestral(steps=4), seed=seed) for seed in (0, 1))
    assert len({tuple(record.tokens) for p in pipelines for record in p.generate(["", ""])}) == 4


def test_head_memory_is_bounded_with_the_same_output(golden, monkeypatch):
    pipeline = Pipeline(golden["llada"], Unmask(length=16, steps=4, temperature=1))
    whole = pipeline.generate(PROMPTS)
    monkeypatch.setitem(base.HEAD_CHUNK, "cpu", 272 * 5)
    assert max(len(logits) for _, logits in golden["llada"].predictions(torch.zeros(99, 64))) == 5
    assert pipeline.generate(PROMPTS) == whole


def test_a_nan_stops_the_run_and_names_the_example():
    backbone = Scripted.saying(script({1: 0}, {1: 0}, {1: float("nan")}))
    with pytest.raises(RedraftError, match="NaN or infinity on example 1"):
        denoised(Unmask(length=2, steps=2, temperature=1), backbone, [[], [5]])


def test_a_window_that_does_not_fit_is_refused(golden):
    with pytest.raises(RedraftError, match=r"sampler\.length to 18 or less"):
        Pipeline(golden["gidd"]).generate("Hello")


def test_a_threshold_reveals_more_at_once():
    table = script({1: 9, 2: 0}, {1: 1, 2: 0}, {1: 8, 2: 0}, {1: 0.5, 2: 0})
    assert reveal_steps(table, threshold=0.9) == [0, 1, 0, 2]


@pytest.mark.parametrize("name", ["llada", "dream"])
@pytest.mark.parametrize("prompts", [[[1, 2], [3, 4, 5, 6, 7]], [[], [3]]])
def test_a_cached_pass_is_exact_while_nothing_changes(golden, name, prompts):
    window, everyone = torch.arange(16).view(2, 8), torch.ones(2, 8, dtype=torch.bool)
    state = state_of(golden[name], prompts, window)
    for begin, end in ((0, 4), (4, 8), (0, 8)):
        wanted = torch.zeros(2, 8, dtype=torch.bool)
        wanted[:, begin:end] = True
        exact = Reader(golden[name], state).hidden(window, 0.5, Positions(wanted))
        step = Step(0, 1, 1, 1, begin, end, True, 1)
        frame = sight.opened(golden[name], state.frame, step, everyone, "dual")
        cached = Reader(golden[name], replace(state, frame=frame))
        for _ in range(2):
            found = cached.hidden(window, 0.5, Positions(wanted))
            torch.testing.assert_close(found, exact, atol=1e-4, rtol=0)
        wanted[0] = False
        found = cached.hidden(window, 0.5, Positions(wanted))
        torch.testing.assert_close(found, exact[end - begin :], atol=1e-4, rtol=0)
        assert cached.state.forwards.tolist() == [2, 3]


@pytest.mark.parametrize("cache", ["prefix", "dual"])
def test_cached_decoding_is_batched_and_reads_fewer_tokens(golden, cache):
    backbone, read = golden["llada"], []
    sampler = Unmask(length=16, steps=16, block_length=8, cache=cache, threshold=0.2)
    hook = backbone.network.embed_tokens.register_forward_hook(
        lambda _, inputs, __: read.append(inputs[0].shape[1])
    )
    together = Pipeline(backbone, sampler).generate(PROMPTS)
    hook.remove()
    assert read[0] > 40 and read[1] == (17 if cache == "prefix" else 9)
    assert together == Pipeline(backbone, sampler, batch_size=1).generate(PROMPTS)


def test_a_users_own_order_plugs_in():
    class RightToLeft(Order):
        def choose(self, view):
            return view.top(view.eligible.cumsum(1).double())

    assert reveal_steps(script(*[{1: 0}] * 3), order=RightToLeft, eos_anneal=2) == [2, 1, 0]


@pytest.mark.parametrize("name", ["gidd", "llada"])
@pytest.mark.parametrize(
    "sampler",
    [
        Unmask(length=12, steps=4),
        Unmask(length=12, steps=4, block_length=6),
        Ancestral(length=12, steps=9),
    ],
)
def test_a_starting_window_keeps_its_tokens_and_each_row_has_its_own_counts(golden, name, sampler):
    backbone, sampler = golden[name], sampler.resolved(golden[name])
    gaps = torch.tensor([[1] * 12, [0] * 8 + [1, 0, 1, 0], [0] * 12], dtype=torch.bool)
    window = torch.arange(40, 76).view(3, 12).masked_fill(gaps, backbone.noise.mask_id)
    examples = [Example(id_, id_, "Hi") for id_ in "abc"]

    def fill(rows):
        return last(sampler.run(backbone, sampler.start(backbone, examples[rows], 0, window[rows])))

    state = fill(slice(None))
    assert not state.masked.any() and (state.tokens != backbone.noise.mask_id).all()
    assert torch.equal(state.tokens[~gaps], window[~gaps]) and torch.equal(
        state.revealed_at >= 0, gaps
    )
    assert torch.equal(
        state.tokens, torch.cat([fill(slice(row, row + 1)).tokens for row in range(3)])
    )
    if isinstance(sampler, Unmask):
        assert state.forwards.tolist() == [4, 2, 0] and state.reveals.sum(1).tolist() == [12, 2, 0]


def test_a_step_can_revise_and_remask(mini):
    mask = mini.noise.mask_id
    state = state_of(mini, [[]], torch.tensor([[mask, mask, mask]]), total=2)
    state = state.advance(torch.tensor([[1, 2, 3]]), torch.tensor([[False] * 3]))
    state = state.advance(torch.tensor([[1, 5, mask]]), torch.tensor([[False, False, True]]))
    assert state.revealed_at.tolist() == [[0, 1, -1]]
