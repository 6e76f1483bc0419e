import random

import pytest
import torch
from support import Scripted, last, script, state_of

from redraft import Pipeline
from redraft.config import compose
from redraft.decoding.correct import Corrector
from redraft.decoding.unmask import Unmask
from redraft.decoding.windows import cut
from redraft.editing import Editor
from redraft.plugins import instantiate
from redraft.tasks import Arithmetic, Example

CLEAN = "The children walked to the park and played with a red ball until the sun went down."
BROKEN = "The children walked to the park and played Senate a red ball until the sun went down."
GREEDY = Corrector(steps=32, k=2, temperature=0.0, min_gain=2.0)


def rounds(table, tokens, **settings):
    backbone, tokens = Scripted.saying(table), torch.tensor(tokens)
    corrector = Corrector(**{"method": "direct", "temperature": 0.0, "steps": 1} | settings)
    states = corrector.run(backbone, state_of(backbone, [[]] * len(tokens), tokens))
    return [(state.tokens, state.forwards) for state in states], backbone


# Everywhere the current token is 0 and the candidate is 1.
TABLE = script({0: 0, 1: 3}, {0: -9, 1: 0.1, 2: 0}, {0: -8.5, 1: 0.1, 2: 0}, {0: 5, 1: 0})


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"selector": "confidence"}, [1, 0, 0, 0]),
        ({"selector": "nll"}, [0, 1, 0, 0]),
        ({"selector": "nll", "k": 9}, [1, 1, 1, 0]),
        ({"selector": "nll_dynamic", "alpha": 0.9}, [0, 1, 1, 0]),
        ({"selector": "nll_dynamic", "alpha": 1.0}, [0, 1, 0, 0]),
        ({"k": 9, "min_gain": 4}, [0, 1, 1, 0]),
        ({"selector": lambda proposal, k, alpha: proposal.nll < 5}, [1, 0, 0, 0]),
    ],
)
def test_selectors_commit_as_defined(settings, expected):
    assert rounds(TABLE, [[0] * 4], **settings)[0][-1][0].tolist() == [expected]


@pytest.mark.parametrize("selector", ["confidence", "nll"])
def test_a_low_temperature_leaves_no_ties(selector):
    steps, _ = rounds(
        script({0: 0, 1: 5}, {0: 0, 1: 6}), [[0, 0]], selector=selector, temperature=0.01
    )
    assert steps[0][0].tolist() == [[0, 1]]


def test_converged_rows_leave_the_batch():
    steps, backbone = rounds(script({1: 0}, {1: 0}), [[1, 1], [1, 0], [0, 0]], steps=50)
    assert backbone.batches == [3, 2, 1]
    assert steps[-1][1].tolist() == [1, 2, 3] and (steps[-1][0] == 1).all()


def test_no_special_token_or_broken_character_is_proposed():
    steps, _ = rounds(script({257: 9, 261: 9, 258: 9, 270: 9, 150: 9, 5: 1}), [[0]])
    assert steps[0][0].tolist() == [[5]]


def test_probing_applies_bayes_rule_and_counts_every_forward():
    # With e = 0.1 and 272 ids, the current token gains log(0.9 * 272 / 0.1) = 7.8 nats.
    table = script({0: 0, 1: 7.7}, {0: 0, 1: 7.9}, {0: 0, 1: 7.7}, {0: 0, 1: 7.9}, {0: 0, 1: 7.9})
    steps, backbone = rounds(table, [[0] * 5], method="auto", groups=3, k=9)
    assert steps[0][0].tolist() == [[0, 1, 0, 1, 1]]
    assert steps[0][1].tolist() == [sum(backbone.batches)] == [3]


def test_only_mask_only_backbones_are_probed(golden, roberta):
    probed = [
        name for name, b in {**golden, "roberta": roberta}.items() if Corrector().probes(b.noise)
    ]
    assert probed == ["llada", "dream"]


def test_windows_cover_every_position_once():
    rng = random.Random(0)
    for _ in range(500):
        length, size = rng.randint(0, 300), rng.randint(1, 70)
        windows = list(cut(length, size))
        assert [i for _, core in windows for i in core] == list(range(length))
        assert all(
            len(span) == min(size, length) and set(core) <= set(span) for span, core in windows
        )


def test_a_long_text_is_corrected_to_its_last_token():
    backbone = Scripted.saying(script(*[{64: 0}] * 24, vocabulary=258), like="gidd")
    records = Pipeline(backbone, corrector=GREEDY).correct(["b" * 200, "", "bb🙂"], k=24)
    assert [record.text for record in records] == ["a" * 200, "", "aa🙂"]


def test_end_tokens_and_what_follows_them_never_change():
    backbone = Scripted.saying(script({}, {1: 1, 2: 0.9}, {257: 1, 2: 0.9}, {1: 1, 2: 0.9}))
    corrector = Corrector(method="direct", temperature=5, k=3, steps=1)
    records = Pipeline(backbone, Unmask(length=3, steps=1, temperature=0), corrector).generate(
        [""] * 20
    )
    assert {tuple(record.tokens[1:]) for record in records} == {(257, 1)}
    assert len({record.tokens[0] for record in records}) > 1


def test_a_snapshot_equals_a_run_of_that_length(golden):
    examples = [
        Example("a", "a"),
        Example("b", "b", draft="A draft that is longer than the window."),
    ]
    pipeline = Pipeline(golden["gidd"], Unmask(steps=3))
    drafts = pipeline.draft(examples)
    snapshots = pipeline.revise(examples, drafts, Corrector(steps=9, temperature=1), [0, 1, 4])
    assert snapshots[0] == drafts and snapshots[1] != snapshots[4] != snapshots[9]
    for steps in (1, 4, 9):
        assert (
            snapshots[steps]
            == pipeline.revise(examples, drafts, Corrector(steps=steps, temperature=1))[steps]
        )


@pytest.mark.parametrize("method", ["direct", "probe"])
def test_roberta_mends_an_error_and_leaves_clean_text(roberta, method):
    odd = "  Zoë paid 12,50 € <mask>\t✓ "
    records = Pipeline(roberta, corrector=GREEDY).correct([BROKEN, CLEAN, odd], method=method)
    assert [record.text for record in records[:2]] == [CLEAN, CLEAN]
    assert (records[2].text == odd) == (records[2].tokens == records[2].draft_tokens)


@pytest.mark.parametrize("corrector", [Corrector(), Editor()])
def test_text_that_the_backbone_cannot_read_is_left_alone(mini, corrector):
    with pytest.warns(UserWarning, match="not in this backbone's vocabulary"):
        (record,) = Pipeline(mini, corrector=corrector).correct("I have 3 cats, so 5 is too many.")
    assert record.forwards == 0


def test_the_bundled_backbone_solves_its_task_and_gains_from_correction(mini):
    task = Arithmetic(limit=200)
    examples = task.examples()

    def accuracy(steps, corrector=None):
        records = Pipeline(mini, Unmask(steps=steps), corrector, batch_size=200).run(examples)
        return sum(task.rewards(examples, [record.text for record in records])) / 200

    assert accuracy(24) > 0.95
    assert accuracy(4, Corrector(steps=8)) > accuracy(4) + 0.2


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("high_quality", Corrector(k=2, temperature=1.0, steps=128)),
        ("balanced", Corrector(k=8, temperature=0.1, steps=8)),
        ("high_fidelity", Corrector(k=1, temperature=0.1, steps=16)),
        ("creative", Corrector(k=8, temperature=1.0, steps=256)),
        ("careful", Editor()),
    ],
)
def test_presets(name, expected):
    assert (
        instantiate("correction", compose("evaluate", [f"correction={name}"])["correction"])
        == expected
    )


@pytest.mark.parametrize(("broken", "place"), [((158, 222, 64), 2), ((64, 222, 247), 0)])
def test_a_fragment_is_proposed_only_where_it_completes_a_character(golden, broken, place):
    quote = golden["llada"].codec.encode("\u2019")
    wishes = [{quote[place]: 9, id_: 0} for id_ in (*broken, 65, 65)]
    backbone = Scripted.saying(script(*wishes))
    state = state_of(backbone, [[]], torch.tensor([[*broken, 65, 65]]))
    mended = last(Corrector(method="direct", temperature=0, k=5).run(backbone, state)).tokens
    assert backbone.codec.decode(mended[0].tolist()) == "\u2019bb"
