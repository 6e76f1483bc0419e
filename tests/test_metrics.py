import math
import shutil

import numpy as np
import pytest
import sacrebleu
import torch
from support import GPT2, MINILM, Scripted, script
from torchmetrics import MetricCollection
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from redraft.backbones import hub
from redraft.metrics import (
    Accuracy,
    Bleu,
    ChangedTokens,
    Entropy,
    GenerativePerplexity,
    Repetition,
    SelfAccuracy,
    SelfPerplexity,
    Similarity,
)
from redraft.metrics.fluency import fluency
from redraft.metrics.intervals import mean_of
from redraft.metrics.ranking import OpeningRanking
from redraft.records import Record

TEXTS = [
    "The cat sat on the mat, and then it slept.",
    "Rain.",
    "",
    "Prices rose by 3% <|endoftext|> last year",
]
DRAFTS = ["The cat sit on the mat, and then it slept.", "Snow fell all day.", "", TEXTS[3]]


@pytest.fixture(scope="module")
def gen_ppl():
    return GenerativePerplexity(GPT2)


def test_bleu_equals_sacrebleus_over_several_updates():
    metric = Bleu()
    metric.update(TEXTS[:1], DRAFTS[:1])
    metric.update(TEXTS[1:], DRAFTS[1:])
    assert metric.compute().item() == pytest.approx(sacrebleu.corpus_bleu(TEXTS, [DRAFTS]).score)


def test_token_metrics():
    assert Entropy()([[1, 2, 3, 4], [7, 7], []]).item() == pytest.approx(math.log(4) / 2)
    assert Repetition()(["a b a b a b a b", "c d e f"]).item() == pytest.approx(3 / 6)
    changed = ChangedTokens()(torch.tensor([[1, 2], [3, 4]]), torch.tensor([[1, 0], [3, 4]]))
    assert {name: value.item() for name, value in changed.items()} == {
        "changed_tokens": 0.5,
        "changed_share": 0.25,
    }


def test_metrics_stay_apart_in_a_collection():
    both = MetricCollection([Entropy(), Repetition()], compute_groups=False)
    both.update([[]])
    both.update([[1, 1, 1, 1, 1]])
    assert {name: value.item() for name, value in both.compute().items()} == {
        "Entropy": 0,
        "Repetition": 0.5,
    }


def test_gen_ppl_is_token_weighted_and_never_scores_padding(gen_ppl):
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(GPT2),
        AutoTokenizer.from_pretrained(GPT2),
    )
    nats = count = 0
    for text in filter(None, TEXTS):
        ids = torch.tensor([[50256, *tokenizer(text, split_special_tokens=True)["input_ids"]]])
        nats += model(ids, labels=ids).loss.item() * (ids.shape[1] - 1)
        count += ids.shape[1] - 1
    assert gen_ppl(TEXTS).item() == pytest.approx(math.exp(nats / count), rel=1e-4)
    assert not gen_ppl.state_dict()


def test_gen_ppl_reads_a_long_text_to_its_end(gen_ppl, monkeypatch):
    monkeypatch.setattr(gen_ppl.scorer, "size", 16)
    start = "It was a fine day. " * 10
    (plain, count), (odd, _) = gen_ppl.statistics(
        [start + "It was", start + "zebra quartz"]
    ).tolist()
    assert count == 62 and odd > plain + 10


def test_fluency_does_not_pay_for_loops_or_stubs(gen_ppl):
    prose = (
        "The council met on Tuesday to discuss the new bridge, which is expected to open next "
        "spring."
    )
    good, *bad = fluency(
        gen_ppl, [prose, "I think so. " * 12, "The", "", " ".join(reversed(prose.split()))]
    )
    assert 1 >= good > 5 * max(bad) and min(bad) >= 0


def test_similarity_reads_a_long_text_to_its_end():
    metric, start = Similarity(MINILM), "The harbour was quiet that morning. " * 40
    texts = [
        "A dog runs.",
        "A dog runs.",
        start + "Stocks fell on weak earnings. " * 40,
        "Same.",
        "",
    ]
    drafts = [
        "A puppy is running.",
        "Taxes are due.",
        start + "She baked an apple pie. " * 40,
        "Same.",
        "",
    ]
    (near, far, long, same, _), weights = metric.statistics(texts, drafts).T.tolist()
    assert near > 0.6 > 0.2 > far and long < 0.9 and same == 1 and weights == [1, 1, 1, 1, 0]
    assert not metric.state_dict()


def test_similarity_applies_a_task_adapter():
    from peft import LoraConfig, get_peft_model

    folder = shutil.copytree(hub.locate(MINILM), "model")
    torch.manual_seed(0)
    lora = LoraConfig(target_modules=["query", "value"], init_lora_weights=False)
    get_peft_model(AutoModel.from_pretrained(folder), lora).save_pretrained(
        f"{folder}/text_matching"
    )
    plain, adapted = (
        Similarity(folder, name)(TEXTS, DRAFTS).item() for name in (None, "text_matching")
    )
    assert abs(plain - adapted) > 1e-3


@pytest.mark.parametrize("like", ["gidd", "llada"])
def test_self_ppl_of_a_model_that_guesses_among_four_is_four(like):
    vocabulary = 258 if like == "gidd" else 272
    backbone = Scripted.saying(
        script(*[dict.fromkeys(range(64, 68), 0)] * 24, vocabulary=vocabulary), like, max_length=24
    )
    texts = [f"{n:08b}".replace("0", "ab").replace("1", "cd") * 3 for n in range(60)]
    assert SelfPerplexity(backbone, points=64)(texts).item() == pytest.approx(4, rel=0.08)


def test_self_ppl_skips_padding_and_pairs_its_noise(golden):
    metric = SelfPerplexity(golden["gidd"], points=4)
    draft = Record(
        id="1",
        prompt="",
        draft="ab",
        text="ab",
        draft_tokens=[64, 65, 256, 256],
        tokens=[64, 65, 256, 256],
    )
    assert metric.of_records([draft])[0, 1] == 2
    renamed = Record(**vars(draft) | {"id": "2", "text": "other"})
    torch.testing.assert_close(
        metric.of_records([renamed, draft])[0], metric.of_records([draft])[0], rtol=1e-5, atol=0
    )


def test_a_real_model_prefers_real_text(roberta):
    good, bad = (
        ["She opened the door and walked into the kitchen."],
        ["She Senate the door and walked piano the kitchen."],
    )
    assert SelfPerplexity(roberta, points=4)(good) < SelfPerplexity(roberta, points=4)(bad)
    assert SelfAccuracy(roberta)(good) == 1 > SelfAccuracy(roberta)(bad)


def test_intervals_have_the_textbook_width_and_pair():
    estimate = Accuracy().interval([1] * 200 + [0] * 200)
    assert (estimate.low, estimate.value, estimate.high) == pytest.approx(
        (0.451, 0.5, 0.549), abs=0.007
    )
    noise = np.random.default_rng(1).normal(size=50)
    gap = mean_of(noise + 1) - mean_of(noise)
    assert (gap.low, gap.high) == pytest.approx((1, 1))


def test_openings_are_ranked_within_their_prompt():
    scores, labels = torch.tensor([3.0, 2, 1, 9, 8, 5, 4]), torch.tensor([1.0, 0, 1, 0, 1, 1, 1])
    result = OpeningRanking()(scores, labels, torch.tensor([0, 0, 0, 4, 4, 7, 7]))
    assert (result["accuracy"].item(), result["auc"].item()) == pytest.approx((2 / 3, 0.25))


def test_self_accuracy_gives_a_random_model_no_credit(golden):
    assert (
        SelfAccuracy(golden["llada"])(["Any text at all, which random weights cannot know."]) < 0.1
    )


def test_a_bare_string_is_one_text():
    assert Entropy()("a b c d") == Entropy()(["a b c d"]) > 1
    assert Bleu().interval("one two three", drafts="one two three").value == pytest.approx(100)


@pytest.mark.parametrize(
    "text", ["图书馆下午五点关门。", "としょかんはしまる", "ห้องสมุดปิด", "Two words", "One"]
)
def test_unchanged_text_in_any_script_has_full_bleu(text):
    assert Bleu()([text], [text]) == pytest.approx(100)


def test_one_changed_character_costs_chinese_part_of_its_bleu():
    assert 50 < Bleu()(["图书馆下午六点关门了吗"], ["图书馆下午五点关门了吗"]) < 90
