"""Checkpoints with random weights at the released shapes, and the FLOPs that they need."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer

from redraft.backbones import gidd, hub
from redraft.backbones.base import Defaults
from redraft.backbones.dit import Dit, DitConfig

GOLDEN_LLADA = Path(__file__).parents[1] / "tests" / "golden" / "llada"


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


def gidd_checkpoint(root: Path, size: str) -> Path:
    folder, shape = root / f"gidd-{size}", GIDD[size]
    if not (folder / "tokenizer.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        network = Dit(
            DitConfig(shape.vocabulary, 512, shape.width, shape.layers, shape.heads, 128, 0.2)
        )
        for name, parameter in network.named_parameters():
            if parameter.ndim == 2 and "embedding" not in name:
                parameter.data.normal_(std=0.02)
        tokenizer = Tokenizer.from_file(str(hub.locate("openai-community/gpt2") / "tokenizer.json"))
        tokenizer.add_special_tokens([gidd.MASK])
        gidd.save(folder, network, gidd.gidd_codec(tokenizer), Defaults(512, 128))
    return folder


def llada_checkpoint(root: Path, layers: int) -> Path:
    """Full width and vocabulary, in bfloat16, with the byte-level tokenizer of the test fixture."""
    folder, shape = root / f"llada-{layers}", llada_shape(layers)
    if not (folder / "config.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        width, inner, vocabulary = shape.width, shape.mlp // 3, shape.vocabulary
        block = dict.fromkeys(("q_proj", "k_proj", "v_proj", "attn_out"), (width, width))
        block |= {"ff_proj": (inner, width), "up_proj": (inner, width), "ff_out": (width, inner)}
        sizes = {f"blocks.{i}.{name}": size for i in range(layers) for name, size in block.items()}
        sizes |= {"wte": (vocabulary, width), "ff_out": (vocabulary, width)}
        torch.manual_seed(0)
        weights = {name: torch.randn(size).mul_(0.02).bfloat16() for name, size in sizes.items()}
        norms = [
            "ln_f",
            *(f"blocks.{i}.{name}_norm" for i in range(layers) for name in ("attn", "ff")),
        ]
        weights |= {name: torch.ones(width, dtype=torch.bfloat16) for name in norms}
        # Sharpens the predictions, so that some of them pass a confidence threshold.
        weights["ln_f"] *= 6
        named = {f"model.transformer.{name}.weight": value for name, value in weights.items()}
        save_file(named, folder / "model.safetensors", {"format": "pt"})
        for name in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copyfile(GOLDEN_LLADA / name, folder / name)
        config = json.loads((GOLDEN_LLADA / "config.json").read_text())
        config |= {"d_model": width, "n_layers": layers, "mlp_hidden_size": inner}
        config |= {
            "n_heads": shape.heads,
            "n_kv_heads": shape.heads,
            "vocab_size": vocabulary,
            "embedding_size": vocabulary,
        }
        (folder / "config.json").write_text(json.dumps(config))
    return folder
