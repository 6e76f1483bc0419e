"""Checkpoints with random weights at the released shapes, and the FLOPs that they need."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer

from redraft.backbones import gidd, hub
from redraft.backbones.base import Defaults
from redraft.backbones.dit import Dit, DitConfig

GOLDEN = Path(__file__).parents[1] / "tests" / "golden"
Sizes = dict[str, tuple[int, ...]]
_NORMS = ("input_layernorm", "post_attention_layernorm")


@dataclass(frozen=True)
class Shape:
    """``mlp`` counts a layer's MLP weights, in units of the width."""

    width: int
    layers: int
    heads: int
    mlp: int
    vocabulary: int

    def flops(self, tokens: float, length: int, head_rows: float) -> float:
        """Of a whole network on ``tokens`` that attend to ``length``, and of its head."""
        a_token = self.layers * self.width * (2 * (4 * self.width + self.mlp) + 4 * length)
        return tokens * a_token + 2 * head_rows * self.width * self.vocabulary


GIDD = {"small": Shape(768, 12, 12, 8 * 768, 50258), "base": Shape(1024, 24, 16, 8 * 1024, 50258)}


def llada_shape(layers: int) -> Shape:
    return Shape(4096, layers, 32, 3 * 12288, 126464)


def gidd_checkpoint(root: Path, size: str, copies: bool = True) -> Path:
    """With ``copies``, it is sure of nine in ten visible tokens, about as roberta-base is."""
    folder, shape = root / f"gidd-{size}{'-copying' * copies}", GIDD[size]
    if not (folder / "tokenizer.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        network = Dit(
            DitConfig(shape.vocabulary, 512, shape.width, shape.layers, shape.heads, 128, 0.2)
        )
        for name, parameter in network.named_parameters():
            if parameter.ndim == 2 and "embedding" not in name:
                parameter.data.normal_(std=0.02)
        if copies:
            sure, table = torch.rand(shape.vocabulary) < 0.9, network.vocab_embed["embedding"]
            network.output_layer.linear.weight.data[sure] = 0.03 * table.data[sure]
        tokenizer = Tokenizer.from_file(str(hub.locate("openai-community/gpt2") / "tokenizer.json"))
        tokenizer.add_special_tokens([gidd.MASK])
        gidd.save(folder, network, gidd.gidd_codec(tokenizer), Defaults(512, 128))
    return folder


def _written(folder: Path, like: str, changes: dict[str, Any], shards: list[Sizes]) -> Path:
    """Random bfloat16 weights, with the config and the byte-level tokenizer of a test fixture."""
    if (folder / "config.json").exists():
        return folder
    skipped = shutil.ignore_patterns("*.safetensors*", "expected*", "config.json")
    shutil.copytree(GOLDEN / like, folder, ignore=skipped, dirs_exist_ok=True)
    torch.manual_seed(0)
    # Billions of fresh draws would take minutes, so the weights are cut from one pool.
    pool, files = torch.randn(1 << 26).mul_(0.02).bfloat16(), dict[str, str]()

    def weight(size: tuple[int, ...]) -> torch.Tensor:
        if len(size) == 1:
            return torch.ones(size, dtype=torch.bfloat16)
        starts = torch.randint(len(pool) - size[1], size[:1])
        return pool.unfold(0, size[1], 1)[starts]

    for number, sizes in enumerate(shards):
        file = f"model-{number:05}.safetensors"
        save_file(
            {name: weight(size) for name, size in sizes.items()}, folder / file, {"format": "pt"}
        )
        files |= dict.fromkeys(sizes, file)
    (folder / "model.safetensors.index.json").write_text(
        json.dumps({"metadata": {}, "weight_map": files})
    )
    config = json.loads((GOLDEN / like / "config.json").read_text()) | changes
    config |= {name: "bfloat16" for name in ("dtype", "torch_dtype") if name in config}
    config.pop("layer_types", None)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def _weights(prefix: str, sizes: Sizes) -> Sizes:
    return {f"{prefix}{name}.weight": size for name, size in sizes.items()}


def _mlp(prefix: str, width: int, inner: int) -> Sizes:
    sizes: Sizes = {
        "gate_proj": (inner, width),
        "up_proj": (inner, width),
        "down_proj": (width, inner),
    }
    return {f"{prefix}.{name}": size for name, size in sizes.items()}


def llada_checkpoint(root: Path, layers: int) -> Path:
    """LLaDA-8B, which has 32 layers."""
    shape = llada_shape(layers)
    width, inner, vocabulary = shape.width, shape.mlp // 3, shape.vocabulary
    block: Sizes = dict.fromkeys(("q_proj", "k_proj", "v_proj", "attn_out"), (width, width))
    block |= {"ff_proj": (inner, width), "up_proj": (inner, width), "ff_out": (width, inner)}
    block |= {"attn_norm": (width,), "ff_norm": (width,)}
    ends: Sizes = {"wte": (vocabulary, width), "ff_out": (vocabulary, width), "ln_f": (width,)}
    shards = [_weights(f"model.transformer.blocks.{n}.", block) for n in range(layers)]
    changes = {"d_model": width, "n_layers": layers, "mlp_hidden_size": inner}
    changes |= dict.fromkeys(("n_heads", "n_kv_heads"), shape.heads)
    changes |= dict.fromkeys(("vocab_size", "embedding_size"), vocabulary)
    shards.append(_weights("model.transformer.", ends))
    return _written(root / f"llada-{layers}", "llada", changes, shards)


def qwen3_checkpoint(root: Path, family: str, layers: int) -> Path:
    """SDAR-4B, which has 36 layers, or one of dllm's Qwen3-0.6B, which have 28."""
    width, inner, heads = (2560, 9728, 32) if family == "sdar" else (1024, 3072, 16)
    layer = _mlp("mlp", width, inner) | dict.fromkeys(_NORMS, (width,))
    layer |= {"self_attn.q_proj": (heads * 128, width), "self_attn.o_proj": (width, heads * 128)}
    for name in ("self_attn.k_proj", "self_attn.v_proj"):
        layer[name] = (8 * 128, width)
    layer |= dict.fromkeys(("self_attn.q_norm", "self_attn.k_norm"), (128,))
    ends: Sizes = {"model.embed_tokens": (151936, width), "model.norm": (width,)}
    ends |= {"lm_head": (151936, width)} if family == "sdar" else {}
    changes = {"hidden_size": width, "intermediate_size": inner, "vocab_size": 151936}
    changes |= {"num_attention_heads": heads, "num_key_value_heads": 8, "head_dim": 128}
    changes |= dict.fromkeys(("num_hidden_layers", "max_window_layers"), layers)
    shards = [_weights(f"model.layers.{n}.", layer) for n in range(layers)]
    return _written(root / f"{family}-{layers}", family, changes, [*shards, _weights("", ends)])


def llada2_checkpoint(root: Path, layers: int) -> Path:
    """LLaDA2.0-mini, which has 20 layers. All but the first have 256 experts."""
    width, vocabulary = 2048, 157184
    shared: Sizes = {
        "attention.query_key_value": (24 * 128, width),
        "attention.dense": (width, width),
    }
    shared |= dict.fromkeys(_NORMS, (width,))
    shared |= dict.fromkeys(("attention.query_layernorm", "attention.key_layernorm"), (128,))
    sparse = shared | _mlp("mlp.shared_experts", width, 512) | {"mlp.gate": (256, width)}
    for expert in range(256):
        sparse |= _mlp(f"mlp.experts.{expert}", width, 512)
    shards = [_weights("model.layers.0.", shared | _mlp("mlp", width, 5120))]
    for prefix in (f"model.layers.{n}." for n in range(1, layers)):
        shards.append(_weights(prefix, sparse) | {f"{prefix}mlp.gate.expert_bias": (256,)})
    ends: Sizes = dict.fromkeys(("model.word_embeddings", "lm_head"), (vocabulary, width))
    shards.append(_weights("", ends | {"model.norm": (width,)}))
    changes = {"hidden_size": width, "intermediate_size": 5120, "moe_intermediate_size": 512}
    changes |= {"num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 128}
    changes |= {"num_experts": 256, "num_experts_per_tok": 8, "n_group": 8, "topk_group": 4}
    changes |= {"rotary_dim": 64, "vocab_size": vocabulary, "num_hidden_layers": layers}
    return _written(root / f"llada2-{layers}", "llada2", changes, shards)
