import shutil

import pytest
from support import GOLDEN, MINILM, read_jsonl
from transformers import AutoTokenizer

from redraft import load_backbone
from redraft.backbones.codec import Codec


def test_chat_prompts_match_the_authors(golden):
    for case in read_jsonl(GOLDEN / "llada" / "expected_decodes.jsonl"):
        assert golden["llada"].codec.prompt(case["prompt"]) == case["prompt_ids"]


def test_dreams_prompt_is_its_whole_template_and_the_prefill(golden):
    codec = golden["dream"].codec
    whole = "<|im_start|>user\n Hi é\n<|im_end|>\n<|im_start|>assistant\n<reasoning>"
    assert codec.prompt(" Hi é\n", "<reasoning>") == codec.tokenizer(whole)["input_ids"]


def test_a_base_model_gets_no_chat_markup():
    folder = shutil.copytree(GOLDEN / "llada", "base")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        text = (GOLDEN / "llada" / name).read_text()
        with open(f"{folder}/{name}", "w") as file:
            file.write(
                text.replace('": "<|eot_id|>"', '": "<|a|>"')
                .replace('": "<|end_header_id|>"', '": "<|b|>"')
                .replace('": "<|start_header_id|>"', '": "<|c|>"')
            )
    codec = load_backbone(folder).codec
    assert codec.prompt("Hi") == codec.encode("Hi")


@pytest.mark.parametrize("name", ["gidd", "llada", "dream", "roberta", "mini"])
def test_literal_special_tokens_stay_text(golden, roberta, mini, name):
    codec = {**golden, "roberta": roberta, "mini": mini}[name].codec
    text = "a [MASK] <mask> </s> <|mask|> <|mdm_mask|> <|endoftext|> <|eot_id|> <|im_end|>"
    marks = codec.special_ids - {codec.unknown_id}
    assert not marks & set(codec.encode(text))
    assert [i for i in codec.prompt(text) if i in marks] == [
        i for i in codec.prompt("a") if i in marks
    ]
    if name != "mini":
        assert codec.decode(codec.encode(text)) == text


def test_text_ends_at_either_end_token(golden):
    codec = golden["llada"].codec
    a, b = codec.encode("ab")
    assert codec.text([a, 261, b]) == codec.text([a, 257, b]) == codec.text([257, a, 257]) == "a"
    assert codec.text([257, 257]) == ""


def test_rewriting_keeps_what_the_tokenizer_folds():
    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    codec = Codec(
        tokenizer, mask_id=tokenizer.mask_token_id, end_ids=[tokenizer.sep_token_id], start_id=None
    )
    text = "  The CAFÉ\u00a0 sells\t\tcars, 🙂 Today. "
    before = codec.encode(text)
    after = [codec.encode("tea")[0] if id_ == codec.encode("cars")[0] else id_ for id_ in before]
    assert codec.rewrite(text, before, after) == text.replace("cars", "tea")


@pytest.mark.parametrize("position", range(6))
def test_rewriting_agrees_with_decoding_for_a_lossless_tokenizer(roberta, position):
    codec, text = roberta.codec, "One  two,three\nfour"
    before = codec.encode(text)
    after = [*before[:position], *codec.encode(" word"), *before[position + 1 :]]
    assert codec.rewrite(text, before, after) == codec.decode(after)
