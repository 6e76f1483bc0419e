"""LLaDA2, a mixture of experts, loaded into transformers' GLM-4 MoE, which has the same network."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import Glm4MoeConfig, Glm4MoeForCausalLM, PreTrainedTokenizerFast

from redraft.backbones.base import Defaults
from redraft.backbones.codec import Codec
from redraft.backbones.decoder import BlockCausal, rope_of
from redraft.backbones.experts import Experts
from redraft.backbones.pretrained import (
    check_keys,
    load_strictly,
    load_tokenizer,
    require,
    stored_weights,
)
from redraft.errors import RedraftError

SUPPORTED = {
    "moe_router_enable_expert_bias": True,
    "norm_head": False,
    "score_function": "sigmoid",
    "use_bias": False,
    "use_qk_norm": True,
    "use_qkv_bias": False,
    "use_rmsnorm": True,
    "use_sliding_window": False,
    "using_split_qkv_in_self_attention": False,
}
_SHARED_FIELDS = (
    "vocab_size hidden_size hidden_act head_dim intermediate_size moe_intermediate_size "
    "num_hidden_layers num_attention_heads num_key_value_heads max_position_embeddings "
    "rms_norm_eps tie_word_embeddings first_k_dense_replace num_experts_per_tok n_group topk_group "
    "norm_topk_prob routed_scaling_factor"
)
_RENAMED = {
    "word_embeddings": "embed_tokens",
    "attention.dense": "self_attn.o_proj",
    "attention.query_layernorm": "self_attn.q_norm",
    "attention.key_layernorm": "self_attn.k_norm",
    "gate.expert_bias": "gate.e_score_correction_bias",
}
_FUSED = "attention.query_key_value"


class Llada2(BlockCausal):
    """Its blocks count from the first token."""

    blocks_from_start = True

    def unstack_layers(self) -> None:
        for layer in self.network.layers:
            if hasattr(layer.mlp, "experts"):
                layer.mlp.experts = Experts(layer.mlp.experts)


def glm_config(config: dict[str, Any]) -> Glm4MoeConfig:
    """The GLM-4 MoE that a LLaDA2 ``config.json`` describes."""
    fields = {name: config[name] for name in _SHARED_FIELDS.split()}
    fields.update(
        n_routed_experts=config["num_experts"],
        n_shared_experts=config["num_shared_experts"],
        rope_parameters=rope_of(config)
        | {"partial_rotary_factor": config["partial_rotary_factor"]},
        use_qk_norm=True,
        use_cache=False,
        is_causal=False,
    )
    return Glm4MoeConfig(**fields)


def renamed(weights: Mapping[str, Tensor], config: dict[str, Any]) -> Iterator[tuple[str, Tensor]]:
    """Under GLM's names, with queries, keys and values apart."""
    shared = config["num_key_value_heads"] * config["head_dim"]
    for name, weight in weights.items():
        for theirs, ours in _RENAMED.items():
            name = name.replace(theirs, ours)
        if _FUSED in name:
            for part, rows in zip("qkv", weight.tensor_split([-2 * shared, -shared]), strict=True):
                yield name.replace(_FUSED, f"self_attn.{part}_proj"), rows
        else:
            yield name, weight


def stack_experts(
    weights: dict[str, Tensor], config: dict[str, Any], dtype: torch.dtype | None, folder: Path
) -> None:
    """Join each layer's experts as GLM holds them. transformers would need twice the memory."""
    count, inner, width = (
        config[n] for n in ("num_experts", "moe_intermediate_size", "hidden_size")
    )
    for layer in range(config["first_k_dense_replace"], config["num_hidden_layers"]):
        prefix = f"model.layers.{layer}.mlp.experts"
        for parts, shape in ((("gate", "up"), (inner, width)), (("down",), (width, inner))):
            names = [f"{prefix}.{n}.{part}_proj.weight" for n in range(count) for part in parts]
            check_keys(folder, missing=set(names) - weights.keys())
            check_keys(folder, misshapen=[name for name in names if weights[name].shape != shape])
            joined = torch.cat([weights.pop(name) for name in names]).view(count, -1, shape[1])
            weights[f"{prefix}.{'_'.join(parts)}_proj"] = joined.to(dtype or joined.dtype)


def load(folder: Path, config: dict[str, Any], dtype: torch.dtype | None) -> Llada2:
    """The backbone in ``folder``. A ``dtype`` of None leaves the choice to the family."""
    require(folder / "config.json", config, SUPPORTED)
    tokenizer = load_tokenizer(PreTrainedTokenizerFast, folder)
    if tokenizer.mask_token_id is None:
        raise RedraftError(f"The tokenizer in {folder} has no mask token.")
    weights = dict(renamed(stored_weights(folder), config))
    stack_experts(weights, config, dtype, folder)
    model = load_strictly(
        Glm4MoeForCausalLM,
        folder,
        config=glm_config(config),
        state_dict=weights,
        dtype=dtype or "auto",
    )
    codec = Codec(
        tokenizer,
        mask_id=tokenizer.mask_token_id,
        end_ids=[tokenizer.eos_token_id],
        empty_prompt=[tokenizer.bos_token_id],
    )
    return Llada2.of(model, codec, folder, Defaults(256, 256, block_length=32))
