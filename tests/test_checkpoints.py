"""Checkpoints as fine-tuning tools save them."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import CASES, GOLDEN, GPT2, MINILM, ROBERTA, run

from redraft import RedraftError, load_backbone
from redraft.backbones import Checkpoint, hub
from redraft.metrics import GenerativePerplexity, Similarity

TOKENS = torch.arange(5, 45)[None]


def copied(source, name="model", without=(), config="config.json", **changes):
    folder = Path(shutil.copytree(source, name, ignore=shutil.ignore_patterns(*without)))
    (folder / config).write_text(json.dumps(json.loads((folder / config).read_text()) | changes))
    return folder


def logits(backbone):
    return backbone.logits(backbone.hidden(TOKENS))


@pytest.mark.parametrize("name", ["gidd", "llada", "dream", MINILM, GPT2])
def test_a_missing_tokenizer_is_refused(name):
    source = hub.locate(name) if "/" in name else GOLDEN / name
    folder = copied(source, without=("tokenizer*", "vocab*", "merges*"))
    users = [load_backbone] * (name != GPT2)
    users += [lambda path: Similarity(str(path)).rehearse()] * (name == MINILM)
    users += [lambda path: GenerativePerplexity(str(path)).rehearse()] * (name == GPT2)
    for use in users:
        with pytest.raises(RedraftError, match="tokenizer"):
            use(folder)


@pytest.mark.parametrize("name", ["gidd", "llada"])
def test_a_truncated_tokenizer_is_refused(name):
    path = copied(GOLDEN / name) / "tokenizer.json"
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(RedraftError, match="missing or damaged"):
        load_backbone("model")


def test_a_plain_text_template_is_used_unless_it_is_turned_off():
    template = (
        "{% for m in messages %}### {{ m['role'] }}: {{ m['content'] }}\n{% endfor %}### bot:"
    )
    (copied(GOLDEN / "llada") / "chat_template.jinja").write_text(template)
    codec, plain = (load_backbone("model", chat=chat).codec for chat in (None, False))
    assert codec.prompt("Hi", " A") == codec.encode("### user: Hi\n### bot: A")
    assert plain.prompt("Hi") == codec.encode("Hi")
    assert Checkpoint(path="model").fingerprint != Checkpoint(path="model", chat=False).fingerprint
    with pytest.raises(RedraftError, match="has no chat template"):
        load_backbone(chat=True)


def test_dream_without_its_template_starts_with_bos():
    codec = load_backbone(GOLDEN / "dream", chat=False).codec
    assert codec.prompt("Hi") == [codec.tokenizer.bos_token_id, *codec.encode("Hi")]


@pytest.mark.parametrize("name", ["dream", "llada"])
def test_rope_scaling_is_applied_under_either_name(golden, name):
    new = copied(GOLDEN / name, "new", rope_parameters={"rope_type": "linear", "factor": 4.0})
    old = copied(GOLDEN / name, "old", rope_scaling={"type": "linear", "factor": 4.0})
    scaled = load_backbone(new)
    assert torch.equal(logits(scaled), logits(load_backbone(old)))
    assert torch.allclose(
        scaled.network.rotary_emb.inv_freq * 4, golden[name].network.rotary_emb.inv_freq
    )


def test_every_listed_end_token_ends_a_text():
    folder = copied(GOLDEN / "dream", eos_token_id=[259, 256])
    (folder / "generation_config.json").write_text('{"eos_token_id": [257]}')
    codec = load_backbone(folder).codec
    assert {codec.text([64, end, 65]) for end in (256, 257, 258, 259)} == {"a"}


def test_a_lora_equals_its_merged_weights(golden):
    merged = copied(GOLDEN / "llada", without=["model*"])
    shutil.copy(CASES / "lora_merged" / "model.safetensors", merged)
    with pytest.raises(RedraftError, match=r"Give its base model as backbone\.base"):
        load_backbone(
            copied(
                CASES / "lora_adapter",
                "lost",
                config="adapter_config.json",
                base_model_name_or_path="/gone",
            )
        )
    named = copied(
        CASES / "lora_adapter",
        "named",
        config="adapter_config.json",
        base_model_name_or_path=str(GOLDEN / "llada"),
    )
    expected = logits(load_backbone(merged))
    for adapted in (load_backbone(named), load_backbone("lost", base=str(GOLDEN / "llada"))):
        torch.testing.assert_close(logits(adapted), expected, atol=1e-5, rtol=0)
        assert adapted.checkpoint.fingerprint != golden["llada"].checkpoint.fingerprint
    assert not torch.allclose(expected, logits(golden["llada"]), atol=1e-3)


def test_a_lora_equals_pefts_own():
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForMaskedLM

    torch.manual_seed(0)
    options = {"use_rslora": True, "alpha_pattern": {"value": 1}}
    lora = LoraConfig(r=2, target_modules=["query", "value"], init_lora_weights=False, **options)
    model = get_peft_model(AutoModelForMaskedLM.from_pretrained(ROBERTA), lora).eval()
    model.save_pretrained("adapter")
    torch.testing.assert_close(
        logits(load_backbone("adapter")), model(TOKENS).logits, atol=5e-3, rtol=0
    )


def test_a_lora_that_does_not_fit_is_refused():
    base = str(GOLDEN / "llada")
    folder = copied(CASES / "lora_adapter", config="adapter_config.json", use_dora=True)
    with pytest.raises(RedraftError, match="use_dora=True is not supported"):
        load_backbone(folder, base=base)
    path = (
        copied(CASES / "lora_adapter", "other", config="adapter_config.json")
        / "adapter_model.safetensors"
    )
    save_file(
        {k.replace("blocks.1", "blocks.9"): v.clone() for k, v in load_file(path).items()}, path
    )
    with pytest.raises(RedraftError, match="6 unexpected weight"):
        load_backbone("other", base=base)
    with pytest.raises(RedraftError, match="holds none"):
        load_backbone(base, base=base)


def test_a_local_mini_wins_where_it_is_named():
    assert load_backbone("mini").max_length == 36
    copied(GOLDEN / "llada", "mini")
    assert (load_backbone("mini").max_length, load_backbone().max_length) == (4096, 36)


def test_a_revision_reaches_the_hub(monkeypatch):
    asked = []
    monkeypatch.setattr(
        hub,
        "snapshot_download",
        lambda _, revision, **__: asked.append(revision) or GOLDEN / "gidd",
    )
    run(
        "evaluate",
        "backbone.path=some/one backbone.revision=0123 task=text task.limit=1 metrics=none",
    )
    assert asked == ["0123"]
    with pytest.raises(RedraftError, match="is for a Hub id"):
        load_backbone(GOLDEN / "gidd", revision="main")


@pytest.mark.parametrize("job", ["evaluate", "study", "train"])
def test_weights_that_do_not_fit_are_loaded_once(monkeypatch, job):
    tries = []

    def read(*_):
        tries.append(1)
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Checkpoint, "_read", read)
    with pytest.raises(RedraftError, match="do not fit in memory"):
        run(job, "task.limit=16")
    assert len(tries) == 1


def test_a_scorer_that_cannot_work_is_refused_before_decoding():
    lacking = copied(hub.locate(MINILM), num_hidden_layers=7)
    scorers = {
        f"metrics.gen_ppl.model={ROBERTA} metrics.similarity=null": "needs a left-to-right model",
        f"metrics.similarity.model={lacking} metrics.gen_ppl=null": "missing weight",
    }
    for options, message in scorers.items():
        with pytest.raises(RedraftError, match=message):
            run("evaluate", f"metrics=text {options}")
        assert not list(Path("run").glob("*samples*"))
