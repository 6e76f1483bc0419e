"""dllm's Qwen3 models and SDAR, loaded into transformers' Qwen3."""

from pathlib import Path
from typing import Any

import torch
from transformers import Qwen2Tokenizer, Qwen3Config, Qwen3ForCausalLM

from redraft.backbones.base import Defaults
from redraft.backbones.codec import Codec
from redraft.backbones.decoder import BlockCausal, Decoder, rope_of
from redraft.backbones.pretrained import end_ids, load_strictly, load_tokenizer, require
from redraft.errors import RedraftError

SUPPORTED = {"use_sliding_window": False}
_SHARED_FIELDS = (
    "vocab_size",
    "hidden_size",
    "hidden_act",
    "head_dim",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "max_position_embeddings",
    "rms_norm_eps",
    "attention_bias",
    "tie_word_embeddings",
)


class Sdar(BlockCausal):
    """Its blocks count from the first token. Those of dllm's model begin where the prompt ends."""

    blocks_from_start = True


def qwen_config(config: dict[str, Any]) -> Qwen3Config:
    """The Qwen3 that a ``config.json`` of either family describes."""
    fields = {name: config[name] for name in _SHARED_FIELDS}
    fields.update(rope_parameters=rope_of(config), use_cache=False, is_causal=False)
    return Qwen3Config(**fields)


def load(folder: Path, config: dict[str, Any], dtype: torch.dtype | None) -> Decoder:
    """The backbone in ``folder``. A ``dtype`` of None leaves the choice to the family."""
    require(folder / "config.json", config, SUPPORTED)
    tokenizer = load_tokenizer(Qwen2Tokenizer, folder)
    if (mask_id := config.get("mask_token_id", tokenizer.mask_token_id)) is None:
        raise RedraftError(f"The tokenizer in {folder} has no mask token.")
    model = load_strictly(
        Qwen3ForCausalLM, folder, config=qwen_config(config), dtype=dtype or "auto"
    )
    codec = Codec(
        tokenizer,
        mask_id=mask_id,
        end_ids=[*end_ids(folder, config), tokenizer.get_added_vocab().get("<|im_end|>")],
        empty_prompt=[config.get("bos_token_id")],
    )
    if config["model_type"] == "sdar":
        return Sdar.of(
            model, codec, folder, Defaults(256, 256, block_length=config.get("block_size", 4))
        )
    codec.template_options = {"enable_thinking": False}
    if config["attention"] == "blocks":
        return BlockCausal.of(model, codec, folder, Defaults(256, 256, block_length=32))
    return Decoder.of(model, codec, folder, Defaults(256, 256, block_length=64))
