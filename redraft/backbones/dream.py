"""Dream, loaded into transformers' Qwen2."""

from pathlib import Path
from typing import Any

import torch
from transformers import Qwen2Config, Qwen2ForCausalLM, Qwen2Tokenizer

from redraft.backbones.codec import Codec
from redraft.backbones.decoder import Decoder, rope_of
from redraft.backbones.pretrained import end_ids, load_strictly, load_tokenizer, require

SUPPORTED = {"use_mrope": False, "use_sliding_window": False}
_SHARED_FIELDS = (
    "vocab_size",
    "hidden_size",
    "hidden_act",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "max_position_embeddings",
    "rms_norm_eps",
    "tie_word_embeddings",
)


class Dream(Decoder):
    """Dream began as a left-to-right model, so position i still predicts token i + 1."""

    shift = 1


def qwen_config(config: dict[str, Any]) -> Qwen2Config:
    """The Qwen2 that a Dream ``config.json`` describes."""
    fields = {name: config[name] for name in _SHARED_FIELDS}
    fields["rope_parameters"] = rope_of(config)
    fields.update(use_cache=False, is_causal=False)
    return Qwen2Config(**fields)


def load(folder: Path, config: dict[str, Any], dtype: torch.dtype | None) -> Dream:
    """The backbone in ``folder``. A ``dtype`` of None leaves the choice to the family."""
    require(folder / "config.json", config, SUPPORTED)
    tokenizer = load_tokenizer(Qwen2Tokenizer, folder)
    model = load_strictly(
        Qwen2ForCausalLM, folder, config=qwen_config(config), dtype=dtype or "auto"
    )
    codec = Codec(
        tokenizer,
        mask_id=config["mask_token_id"],
        end_ids=[*end_ids(folder, config), tokenizer.get_added_vocab().get("<|im_end|>")],
        start_id=tokenizer.bos_token_id,
        empty_prompt=[tokenizer.bos_token_id],
    )
    return Dream.of(model, codec, folder)
