"""LLaDA, loaded into transformers' Llama."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from redraft.backbones.codec import Codec
from redraft.backbones.decoder import Decoder, rope_of
from redraft.backbones.pretrained import end_ids, load_strictly, load_tokenizer, require

# With any other value, LLaDA's network is not a Llama.
SUPPORTED = {
    "activation_type": "silu",
    "alibi": False,
    "attention_layer_norm": False,
    "bias_for_layer_norm": False,
    "block_group_size": 1,
    "block_type": "llama",
    "clip_qkv": None,
    "include_bias": False,
    "include_qkv_bias": False,
    "input_emb_norm": False,
    "layer_norm_type": "rms",
    "layer_norm_with_affine": True,
    "multi_query_attention": None,
    "num_experts": None,
    "rope": True,
    "scale_logits": False,
    "weight_tying": False,
}

_BLOCK_PARTS = {
    "attn_norm": "input_layernorm",
    "q_proj": "self_attn.q_proj",
    "k_proj": "self_attn.k_proj",
    "v_proj": "self_attn.v_proj",
    "attn_out": "self_attn.o_proj",
    "ff_norm": "post_attention_layernorm",
    "ff_proj": "mlp.gate_proj",
    "up_proj": "mlp.up_proj",
    "ff_out": "mlp.down_proj",
}
KEY_MAPPING = {
    r"^model\.transformer\.wte\.": "model.embed_tokens.",
    r"^model\.transformer\.ln_f\.": "model.norm.",
    r"^model\.transformer\.ff_out\.": "lm_head.",
    **{
        rf"^model\.transformer\.blocks\.(\d+)\.{theirs}\.": rf"model.layers.\1.{ours}."
        for theirs, ours in _BLOCK_PARTS.items()
    },
}


_HEADER = "<|start_header_id|>"


class Llada(Decoder):
    """A Llama whose files name the layers otherwise."""

    def layer(self, stored_name: str) -> nn.Module:
        name = f"{stored_name}."
        for theirs, ours in KEY_MAPPING.items():
            name = re.sub(theirs, ours, name)
        return super().layer(name.rstrip("."))


def llama_config(config: dict[str, Any]) -> LlamaConfig:
    """The Llama that a LLaDA ``config.json`` describes."""
    fields = {
        "vocab_size": config["embedding_size"] or config["vocab_size"],
        "hidden_size": config["d_model"],
        "intermediate_size": config["mlp_hidden_size"] or config["mlp_ratio"] * config["d_model"],
        "num_hidden_layers": config["n_layers"],
        "num_attention_heads": config["n_heads"],
        "num_key_value_heads": config["n_kv_heads"],
        "max_position_embeddings": config["max_sequence_length"],
        "rms_norm_eps": config["rms_norm_eps"],
        "rope_parameters": rope_of(config),
        "tie_word_embeddings": False,
        "use_cache": False,
        "is_causal": False,
    }
    return LlamaConfig(**fields)


def load(folder: Path, config: dict[str, Any], dtype: torch.dtype | None) -> Llada:
    """The backbone in ``folder``. A ``dtype`` of None leaves the choice to the family."""
    require(folder / "config.json", config, SUPPORTED)
    tokenizer = load_tokenizer(PreTrainedTokenizerFast, folder)
    model = load_strictly(
        LlamaForCausalLM,
        folder,
        config=llama_config(config),
        key_mapping=KEY_MAPPING,
        dtype=dtype or "auto",
    )
    codec = Codec(
        tokenizer,
        mask_id=config["mask_token_id"],
        end_ids=[*end_ids(folder, config), tokenizer.get_added_vocab().get("<|eot_id|>")],
        empty_prompt=[tokenizer.bos_token_id],
    )
    # LLaDA-Base was released with Instruct's template, and without that template's tokens.
    # Fine-tuning saves the one that it really used in a file of its own.
    unknown = _HEADER in str(tokenizer.chat_template) and _HEADER not in tokenizer.get_added_vocab()
    codec.chats &= not unknown or (folder / "chat_template.jinja").exists()
    return Llada.of(model, codec, folder)
