"""MDLM, whose network is the one that GIDD took over, with its time held at zero."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import GPT2Tokenizer

from redraft.backbones import hub
from redraft.backbones.base import Backbone, Defaults
from redraft.backbones.codec import Codec
from redraft.backbones.dit import DitConfig
from redraft.backbones.gidd import load_dit
from redraft.backbones.pretrained import load_tokenizer, require, stored_weights
from redraft.diffusion.noise import Noise
from redraft.errors import RedraftError

SUPPORTED = {"time_conditioning": False}
_SHAPE = ("vocab_size", "model_length", "hidden_dim", "n_blocks", "n_heads", "cond_dim")


class Mdlm(Backbone):
    """A mask-only denoiser with no chat. The mask has the last id, which its tokenizer lacks."""

    def hidden(
        self,
        tokens: Tensor,
        t: Tensor | None = None,
        attention_mask: Tensor | None = None,
        at: Tensor | None = None,
    ) -> Tensor:
        return self.network(tokens, tokens.new_zeros(1), attention_mask, at)


def dit_config(config: dict[str, Any]) -> DitConfig:
    """The network that an MDLM ``config.json`` describes."""
    return DitConfig(*(config[name] for name in _SHAPE), 0.0)  # type: ignore[call-arg]


def load(folder: Path, config: dict[str, Any], dtype: torch.dtype | None) -> Mdlm:
    """The backbone in ``folder``. A ``dtype`` of None leaves the choice to the family."""
    require(folder / "config.json", config, SUPPORTED)
    shape, stored = dit_config(config), stored_weights(folder)
    weights = {name.removeprefix("backbone."): weight for name, weight in stored.items()}
    network = load_dit(folder, shape, weights, dtype)
    has_tokenizer = any((folder / name).exists() for name in ("tokenizer.json", "vocab.json"))
    tokenizer = load_tokenizer(
        GPT2Tokenizer, folder if has_tokenizer else hub.locate("openai-community/gpt2")
    )
    mask_id, end = shape.vocab_size - 1, tokenizer.eos_token_id
    if len(tokenizer) != mask_id:
        raise RedraftError(
            f"{folder}: its tokenizer should have {mask_id} ids, not {len(tokenizer)}."
        )
    return Mdlm(
        network=network,
        head=network.output_layer.linear,
        codec=Codec(tokenizer, mask_id=mask_id, end_ids=[end], start_id=end, empty_prompt=[end]),
        noise=Noise(shape.vocab_size, mask_id),
        max_length=shape.max_seq_len,
        defaults=Defaults(length=min(256, shape.max_seq_len // 2), steps=128),
        folder=folder,
    )
