import json
import re
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import GOLDEN, PUBLIC_DATA, needs_public_data
from transformers import AutoConfig, AutoModelForMaskedLM, LlamaForCausalLM, Qwen2ForCausalLM

from redraft import RedraftError, load_backbone
from redraft.backbones import dream, llada
from redraft.backbones.dit import Dit, DitConfig
from redraft.backbones.pretrained import detach_head, require

FAMILIES = ["gidd", "llada", "dream"]


def edited(name, **changes):
    folder = shutil.copytree(GOLDEN / name, name)
    config = json.loads((GOLDEN / name / "config.json").read_text())
    with open(f"{folder}/config.json", "w") as file:
        json.dump(config | changes, file)
    return folder


@pytest.mark.parametrize("name", FAMILIES)
def test_matches_the_authors_code(golden, name):
    expected = load_file(GOLDEN / name / "expected.safetensors")
    hidden = golden[name].hidden(
        expected["input_ids"], expected.get("t"), expected.get("attention_mask")
    )
    for ours, theirs in (
        (hidden, expected["hidden"]),
        (golden[name].logits(hidden), expected["logits"]),
    ):
        start = 0 if name == "gidd" else 6
        torch.testing.assert_close(ours[0], theirs[0], atol=1e-4, rtol=0)
        torch.testing.assert_close(ours[1:, start:], theirs[1:, start:], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", [*FAMILIES, "roberta"])
@pytest.mark.parametrize("left", [0, 12])
def test_padding_changes_nothing(golden, roberta, name, left):
    backbone, t = golden.get(name, roberta), torch.tensor([0.3])
    tokens = torch.arange(10, 18)[None]
    padded = torch.nn.functional.pad(tokens, (left, 12 - left), value=7)
    mask = torch.nn.functional.pad(torch.ones_like(tokens), (left, 12 - left))
    states = backbone.hidden(padded, t, mask)
    assert states.isfinite().all()
    torch.testing.assert_close(
        states[:, left : left + 8], backbone.hidden(tokens, t), atol=2e-4, rtol=0
    )


@pytest.mark.parametrize("name", [*FAMILIES, "roberta"])
def test_attends_both_ways_and_selects_positions(golden, roberta, name):
    backbone, t = golden.get(name, roberta), torch.tensor([0.3, 0.3])
    tokens = torch.tensor([[5, 6, 7, 8], [5, 6, 7, 9]])
    states, at = backbone.hidden(tokens, t), torch.tensor([[3, 0], [1, 2]])
    assert (states[0, 1] - states[1, 1]).abs().max() > 1e-3
    torch.testing.assert_close(
        backbone.hidden(tokens, t, at=at), states[[[0], [1]], at], atol=1e-4, rtol=0
    )


@needs_public_data
@pytest.mark.parametrize("name", ["llada", "dream"])
def test_real_checkpoints_fit_the_network(name):
    folder = PUBLIC_DATA / "hub" / name
    config = json.loads((folder / "config.json").read_text())
    index = json.loads((folder / "model.safetensors.index.json").read_text())
    keys = list(index["weight_map"])
    with torch.device("meta"):
        if name == "llada":
            require(folder, config, llada.SUPPORTED)
            model = LlamaForCausalLM(llada.llama_config(config))
            for pattern, replacement in llada.KEY_MAPPING.items():
                keys = [re.sub(pattern, replacement, key) for key in keys]
        else:
            require(folder, config, dream.SUPPORTED)
            model = Qwen2ForCausalLM(dream.qwen_config(config))
    assert sorted(keys) == sorted(model.state_dict())
    assert 2 * sum(p.numel() for p in model.parameters()) == index["metadata"]["total_size"]


@pytest.mark.parametrize(
    ("shape", "count"), [((768, 12, 12), 169_627_218), ((1024, 24, 16), 424_477_010)]
)
def test_gidd_has_the_released_parameter_counts(shape, count):
    with torch.device("meta"):
        network = Dit(DitConfig(50258, 512, *shape, 128, 0.2))
    assert sum(p.numel() for p in network.parameters()) == count


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("llada", {"scale_logits": True}, "scale_logits=True is not supported"),
        ("llada", {"block_type": "sequential"}, "block_type"),
        ("llada", {"n_layers": 3}, "missing weight"),
        ("llada", {"n_layers": 1}, "unexpected weight"),
        ("llada", {"mlp_hidden_size": 96}, "misshapen weight"),
        ("dream", {"rope_scaling": {"factor": 2}}, "RoPE scaling of the type 'None'"),
        ("dream", {"rope_parameters": {"rope_type": "dynamic"}}, "the type 'dynamic'"),
        ("llada", {"num_experts": 64}, "num_experts=64 is not supported"),
        ("dream", {"num_hidden_layers": 3}, "missing weight"),
        ("gidd", {"num_hidden_layers": 3}, "missing weight"),
        ("gidd", {"timestep_cond_dim": 8}, "misshapen weight"),
        ("gidd", {"p_uniform": 1.5}, "p_uniform"),
        ("gidd", {"model_type": "unheard_of"}, "the model_type 'unheard_of'"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(name, changes, message):
    with pytest.raises(RedraftError, match=message):
        load_backbone(edited(name, **changes))


def test_a_tensor_missing_from_its_shard_is_refused():
    shard = f"{edited('dream')}/model-00002-of-00003.safetensors"
    tensors = {key: value.clone() for key, value in load_file(shard).items()}
    tensors.popitem()
    save_file(tensors, shard, {"format": "pt"})
    with pytest.raises(RedraftError, match="1 missing weight"):
        load_backbone("dream")


@pytest.mark.parametrize(("name", "theta"), [("llada", 5e5), ("dream", 1e6)])
def test_rope_stays_exact_in_bfloat16(name, theta):
    backbone = load_backbone(GOLDEN / name, dtype="bfloat16")
    assert backbone.head.weight.dtype == torch.bfloat16
    torch.testing.assert_close(
        backbone.network.rotary_emb.inv_freq, theta ** (-torch.arange(8) / 8)
    )


def test_gidd_rope_stays_exact_after_a_cast():
    network = load_backbone(GOLDEN / "gidd", dtype="bfloat16").network
    angles = 511 * 1e4 ** (-torch.arange(8) / 8)
    torch.testing.assert_close(
        network.rope(512, "cpu")[0, 511, 0, 0, :8], angles.cos(), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("kind", ["bert", "distilbert", "modernbert", "electra", "esm", "albert"])
def test_any_masked_lm_is_split_at_its_head(kind):
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 50}
    model = AutoModelForMaskedLM.from_config(
        AutoConfig.for_model(kind, pad_token_id=0, **sizes)
    ).eval()
    for parameter in model.parameters():
        parameter.data.normal_(std=0.2)
    tokens = torch.arange(20, 30)[None]
    whole, head = model(tokens).logits, detach_head(model)
    torch.testing.assert_close(head(model(tokens).logits), whole)
    assert isinstance(head, torch.nn.Identity) == (kind == "esm")


def test_the_bundled_backbone_is_small(mini):
    assert sum(path.stat().st_size for path in mini.folder.iterdir()) < 4e6
    assert mini.noise.p_uniform > 0
