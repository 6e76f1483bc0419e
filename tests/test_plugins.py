import json
from pathlib import Path

import pytest
import torch
from support import run, samples, values, write_module

from redraft import Pipeline, RedraftError
from redraft.config import compose
from redraft.decoding.orders import Confidence, Order
from redraft.decoding.unmask import Unmask

QUICK = "task.limit=6 metrics=none"
PROMPTS = ["3 +4 *2 -7 +5 *3 -1 ?", "1 +2 +3 +4 +5 +6 +7 ?"]
MINE = """
    import torch
    from redraft.decoding.orders import Order
    from redraft.metrics import Summed

    class Sweep(Order):
        def __init__(self, direction=1):
            self.direction = direction

        def choose(self, view):
            return view.top(-self.direction * view.eligible.cumsum(1).double())

    def first_takes(length, steps, count=1):
        return [count] + [1] * (steps - 1)

    def above(proposal, k, alpha, nats=0):
        return proposal.nll > nats

    def constant(text, row, value=1):
        return value

    class Count(Summed):
        name = "count"

        def __init__(self, letter=" "):
            super().__init__()
            self.letter = letter

        def statistics(self, texts):
            return self.table([(text.count(self.letter), 1) for text in texts])
"""


@pytest.fixture(autouse=True)
def mine():
    write_module("mine", MINE)


@pytest.mark.parametrize(
    "options",
    [
        "sampler.order=mine.Sweep +sampler.order.direction=-1",
        "sampler.order.direction=-1 sampler.order=mine.Sweep",
        "'sampler.order={_target_: mine.Sweep, direction: -1}'",
    ],
)
def test_an_order_takes_parameters_however_they_are_typed(options):
    for row in samples(run("evaluate", f"{QUICK} {options}")):
        assert row["revealed_at"] == sorted(row["revealed_at"], reverse=True) != [0] * 24


def test_schedules_selectors_and_rewards_take_parameters_the_same_way():
    options = (
        "sampler.schedule=mine.first_takes +sampler.schedule.count=7 task.reward=mine.constant "
        "+task.reward.value=0.25 correction.selector=mine.above +correction.selector.nats=1e9"
    )
    for row in samples(run("evaluate", f"{QUICK} {options}")):
        assert [row["revealed_at"].count(step) for step in range(5)] == [7, 1, 1, 1, 14]
        assert row["text"] == row["draft"] and row["reward"] == 0.25


def test_a_built_in_takes_parameters_too(mini):
    def steps(order):
        return Pipeline(mini).generate(PROMPTS[0], order=order)[0].revealed_at

    assert steps({"_target_": "random", "draw": 0}) == steps("random")
    assert steps({"_target_": "random", "draw": 1}) != steps("random")


def test_a_grid_tells_a_plug_ins_parameters_apart():
    Path("grid.yaml").write_text(
        "sampler.order: [{_target_: mine.Sweep}, {_target_: mine.Sweep, direction: -1}]\n"
        "correction.steps: 1\n"
    )
    rows = samples(run("study", "study.path=grid.yaml task.limit=2 metrics.self_ppl=null"))
    assert [row["revealed_at"][0] for row in rows] == [0, 0, 4, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("+sampler.order.weight=0.5", "sampler.order: cannot build .*Confidence.*weight"),
        ("sampler.order=mine.Sweep +sampler.order.wieght=1", "sampler.order.*wieght"),
        ("correction.selector=mine.above +correction.selector.nuts=1", "correction.selector.*nuts"),
        ("sampler.order=mine.Count", "subclass of Order"),
        ("sampler.order=mine.Absent", "cannot import 'mine.Absent'"),
        ("sampler.order=null", "sampler.order is None"),
        ("+task.reward.value=1", "task.reward needs a _target_"),
        ("+metrics.accuracy._target_=mine.Count", "'accuracy', which every run reports"),
        ("+metrics.changed_share._target_=mine.Count", "which metrics.changed_tokens reports"),
        ("+metrics.odd._target_=mine.Sweep", "subclass of redraft.metrics.Summed"),
    ],
)
def test_a_wrong_plug_in_is_named_before_any_work(options, message):
    with pytest.raises(RedraftError, match=message):
        run("evaluate", options)
    assert not Path("run").exists()


def test_scorers_of_one_class_go_under_the_names_that_they_were_given():
    options = (
        "task.limit=6 +metrics.blanks._target_=mine.Count "
        "'+metrics.is={_target_: mine.Count, letter: is}' "
        "'+metrics.rough={_target_: redraft.metrics.SelfPerplexity, points: 2}' "
        "+metrics.again._target_=redraft.metrics.ChangedTokens"
    )
    result, rows = values(folder := run("evaluate", options)), samples(folder)
    for name, letter in (("blanks", " "), ("is", "is")):
        assert result[f"final/{name}"] == pytest.approx(
            sum(r["text"].count(letter) for r in rows) / 6
        )
    assert result["final/rough"] != result["final/self_ppl"]
    assert result["again_changed_share"] == result["changed_share"]
    assert {"rough", "self_ppl"} <= json.loads((folder / "manifest.json").read_text())[
        "scorers"
    ].keys()


def test_a_score_of_nan_is_an_error(mini):
    class TextbookEntropy(Order):
        def score(self, logits, tokens, step):
            return (logits.softmax(-1) * logits.log_softmax(-1)).sum(-1)

    class Undefined(Order):
        def choose(self, view):
            return view.top(view.scores / 0)

    for order in (TextbookEntropy, Undefined):
        with pytest.raises(RedraftError, match="score of NaN on example 1"):
            Pipeline(mini).generate(PROMPTS[0], order=order)


def test_a_look_ahead_is_counted(mini):
    class Direct(Confidence):
        def choose(self, view):
            for _ in range(2):
                view.backbone.hidden(view.tokens)
            for row in view.tokens:
                view.backbone.hidden(row[None])
            return super().choose(view)

    class WithPrompts(Confidence):
        def choose(self, view):
            assert view.look_ahead(view.tokens).shape == view.hidden.shape
            return super().choose(view)

    for order, each_step in ((Direct, 4), (WithPrompts, 2)):
        ran = []
        with mini.network.register_forward_pre_hook(lambda _, x, ran=ran: ran.append(len(x[0]))):
            records = Pipeline(mini).generate(PROMPTS, order=order)
        assert [r.forwards for r in records] == [5 * each_step] * 2 and sum(ran) == 10 * each_step


class Timid(Confidence):
    def choose(self, view):
        return view.eligible & (view.scores > 4)


class Greedy(Order):
    def choose(self, view):
        return torch.ones_like(view.eligible)


@pytest.mark.parametrize("block_length", [None, 12])
@pytest.mark.parametrize(
    "settings",
    [
        {"order": Timid},
        {"order": Greedy},
        {"schedule": lambda length, steps: [1] * steps},
        {"schedule": lambda length, steps: [1]},
        {"schedule": lambda length, steps: [length] * steps},
    ],
)
def test_no_mask_is_left_whatever_a_plug_in_reveals(mini, settings, block_length):
    sampler = Unmask(block_length=block_length, stop_early=False, **settings)
    for record in Pipeline(mini, sampler).generate(PROMPTS):
        assert mini.noise.mask_id not in record.tokens and min(record.revealed_at) >= 0
        assert not block_length or max(record.revealed_at[:12]) < min(record.revealed_at[12:])


@pytest.mark.parametrize("counts", [[], [1] * 6, [25, -1], [12.0, 12.0]])
def test_a_schedule_that_makes_no_sense_is_refused(mini, counts):
    with pytest.raises(RedraftError, match=r"sampler\.schedule gave"):
        Pipeline(mini).generate(PROMPTS, schedule=lambda length, steps: counts)


def test_a_users_class_shows_its_own_defaults():
    config = compose("evaluate", ["+metrics.blanks._target_=mine.Count", "metrics.blanks.letter=x"])
    assert config["metrics"]["blanks"] == {"_target_": "mine.Count", "letter": "x"}
    assert config["metrics"]["self_ppl"]["points"] == 16 and "opener" not in config["sampler"]
