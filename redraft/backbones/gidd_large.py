"""GIDD 3B and 10B, which were trained on masks alone or on uniform noise alone."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedTokenizerFast

from redraft.backbones.base import Backbone, Defaults, select
from redraft.backbones.codec import Codec
from redraft.backbones.decoder import Decoder
from redraft.backbones.gidd_transformer import Shape, Transformer
from redraft.backbones.key_values import KeyValues
from redraft.backbones.pretrained import assign_strictly, load_tokenizer, require, stored_weights
from redraft.diffusion.noise import Noise, UniformNoise
from redraft.errors import RedraftError

SUPPORTED = {
    "attention_bias": True,
    "is_causal": False,
    "mlp_bias": True,
    "rope_scaling": None,
    "tie_word_embeddings": False,
    "use_qk_norm": True,
    "weight_scaling": 1.0,
}
# ``noise_type`` is the log odds of uniform noise against masks. Beyond this, one is gone.
_PURE = 100


class GiddLarge(Decoder):
    """It always reads its full length, where all that follows the window is noise."""

    network: Transformer
    fixed_length = True
    sight = "noisy"

    def hidden(
        self,
        tokens: Tensor,
        t: Tensor | None = None,
        attention_mask: Tensor | None = None,
        at: Tensor | None = None,
    ) -> Tensor:
        real = torch.ones_like(tokens) if attention_mask is None else attention_mask
        positions = torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens)
        return select(self.attend(tokens, positions, real.bool()[:, None]), at)

    def attend(
        self, tokens: Tensor, positions: Tensor, visible: Tensor, cache: KeyValues | None = None
    ) -> Tensor:
        return self.network(tokens, positions, visible, cache)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.head(hidden * self.network.shape.head_scaling)


def empty_model(config: dict[str, Any]) -> Any:
    """The network and the head that a ``config.json`` describes, on the meta device."""
    shape = Shape(**{field.name: config[field.name] for field in fields(Shape)})
    with torch.device("meta"):
        head = nn.Linear(shape.hidden_size, shape.vocab_size, bias=False)
        return nn.ModuleDict({"model": Transformer(shape), "lm_head": head})


def load(folder: Path, config: dict[str, Any], dtype: torch.dtype | None) -> Backbone:
    """The backbone in ``folder``. A ``dtype`` of None keeps that of its files."""
    require(folder / "config.json", config, SUPPORTED)
    if abs(config["noise_type"]) < _PURE:
        raise RedraftError(
            f"{folder}: noise_type={config['noise_type']} mixes masks and uniform noise, "
            "which is not supported."
        )
    tokenizer, model = load_tokenizer(PreTrainedTokenizerFast, folder), empty_model(config)
    assign_strictly(model, stored_weights(folder), folder)
    model.to(dtype or model.lm_head.weight.dtype)
    start, mask_id = tokenizer.bos_token_id, tokenizer.mask_token_id
    length = min(256, config["max_position_embeddings"] // 2)
    return GiddLarge(
        network=model.model,
        head=model.lm_head,
        codec=Codec(
            tokenizer,
            mask_id=mask_id,
            end_ids=[tokenizer.eos_token_id],
            start_id=start,
            empty_prompt=[start],
        ),
        noise=(UniformNoise if config["noise_type"] > 0 else Noise)(config["vocab_size"], mask_id),
        max_length=config["max_position_embeddings"],
        defaults=Defaults(length, length, block_length=128),
        folder=folder,
    )
