"""A transformers decoder run without its causal mask, which is what most diffusion LMs are."""

from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from redraft.backbones import attention
from redraft.backbones.base import Backbone, Defaults, select
from redraft.backbones.codec import Codec
from redraft.backbones.key_values import KeyValues
from redraft.diffusion.noise import Noise
from redraft.errors import RedraftError


def rope_of(config: dict[str, Any]) -> dict[str, Any]:
    """The RoPE of a config, whether transformers 4 or 5 saved it."""
    rope = {**(config.get("rope_scaling") or {}), **(config.get("rope_parameters") or {})}
    kind = rope.get("rope_type") or rope.pop("type", None if "factor" in rope else "default")
    # The other kinds depend on the longest text in the batch.
    if kind not in ("default", "linear", "llama3", "yarn"):
        raise RedraftError(f"config.json: RoPE scaling of the type '{kind}' is not supported.")
    return rope | {"rope_type": kind, "rope_theta": rope.get("rope_theta") or config["rope_theta"]}


class Decoder(Backbone):
    """A denoiser with no time input."""

    network: Any

    @classmethod
    def of(cls, model: Any, codec: Codec, folder: Path, defaults: Defaults | None = None) -> Self:
        model.set_attn_implementation(attention.NAME)
        return cls(
            network=model.model,
            head=model.lm_head,
            codec=codec,
            noise=Noise(model.config.vocab_size, codec.mask_id),
            max_length=model.config.max_position_embeddings,
            defaults=defaults or Defaults(length=256, steps=128),
            folder=folder,
        )

    def layer(self, stored_name: str) -> nn.Module:
        return nn.ModuleDict({"model": self.network, "lm_head": self.head}).get_submodule(
            stored_name
        )

    def hidden(
        self,
        tokens: Tensor,
        t: Tensor | None = None,
        attention_mask: Tensor | None = None,
        at: Tensor | None = None,
    ) -> Tensor:
        bias = None if attention_mask is None else self._bias(attention_mask.bool()[:, None])
        states = self.network(tokens, attention_mask=bias).last_hidden_state
        if at is None:
            at = torch.arange(tokens.shape[1], device=tokens.device)[None]
        # A row's first real token has nothing to its left, and keeps its own output.
        first = 0 if attention_mask is None else attention_mask.long().argmax(1, keepdim=True)
        return select(states, (at - self.shift).clamp(min=first))

    def attend(
        self, tokens: Tensor, positions: Tensor, visible: Tensor, cache: KeyValues | None = None
    ) -> Tensor:
        return self.network(
            tokens, attention_mask=self._bias(visible), position_ids=positions, cache=cache
        ).last_hidden_state

    def _bias(self, visible: Tensor) -> Tensor:
        """``[B, 1, Q, K]``. transformers would wait for the device to make it from a mask."""
        dtype = self.network.norm.weight.dtype
        bias = torch.zeros_like(visible, dtype=dtype)
        return bias.masked_fill_(~visible, torch.finfo(dtype).min)[:, None]


class BlockCausal(Decoder):
    """A token sees its own block and the earlier ones, so a finished block's keys are final."""

    sight = "blocks"

    def hidden(
        self,
        tokens: Tensor,
        t: Tensor | None = None,
        attention_mask: Tensor | None = None,
        at: Tensor | None = None,
    ) -> Tensor:
        real = (
            torch.ones_like(tokens, dtype=torch.bool)
            if attention_mask is None
            else attention_mask.bool()
        )
        positions = (real.cumsum(1) - 1).clamp(min=0)
        blocks = positions // (self.defaults.block_length or 1)
        visible = real[:, None] & (blocks[:, None] <= blocks[..., None])
        return select(self.attend(tokens, positions, visible), at)
