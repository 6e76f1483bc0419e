"""LLaDA, loaded into transformers' Llama."""

from pathlib import Path
from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from redraft.backbones.bidirectional import Bidirectional, require
from redraft.backbones.codec import Codec
from redraft.backbones.pretrained import load_strictly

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
        "rope_parameters": {"rope_type": "default", "rope_theta": config["rope_theta"]},
        "tie_word_embeddings": False,
        "use_cache": False,
        "is_causal": False,
    }
    return LlamaConfig(**fields)


def load(folder: Path, config: dict[str, Any], dtype: torch.dtype | None) -> Bidirectional:
    """The backbone in ``folder``. A ``dtype`` of None leaves the choice to the family."""
    require(folder, config, SUPPORTED)
    model = load_strictly(
        LlamaForCausalLM,
        folder,
        config=llama_config(config),
        key_mapping=KEY_MAPPING,
        dtype=dtype or "auto",
    )
    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
    codec = Codec(
        tokenizer,
        mask_id=config["mask_token_id"],
        end_ids=[config["eos_token_id"], tokenizer.get_added_vocab().get("<|eot_id|>")],
        empty_prompt=[tokenizer.bos_token_id],
    )
    return Bidirectional.of(model, codec, folder)
