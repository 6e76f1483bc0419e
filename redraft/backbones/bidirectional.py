"""A transformers decoder run with no causal mask, which is what LLaDA and Dream both are."""

from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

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


class Bidirectional(Backbone):
    """A mask-only denoiser with no time input."""

    # How many positions to the left of a token its prediction comes out.
    shift: ClassVar[int] = 0

    @classmethod
    def of(cls, model: Any, codec: Codec, folder: Path) -> Self:
        return cls(
            network=model.model,
            head=model.lm_head,
            codec=codec,
            noise=Noise(model.config.vocab_size, codec.mask_id),
            max_length=model.config.max_position_embeddings,
            defaults=Defaults(length=256, steps=128),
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
        states = self.network(tokens, attention_mask=attention_mask).last_hidden_state
        if at is None:
            at = torch.arange(tokens.shape[1], device=tokens.device)[None]
        # A row's first real token has nothing to its left, and keeps its own output.
        first = 0 if attention_mask is None else attention_mask.long().argmax(1, keepdim=True)
        return select(states, (at - self.shift).clamp(min=first))

    def hidden_cached(
        self, tokens: Tensor, attention_mask: Tensor | None, at: Tensor, cache: KeyValues
    ) -> Tensor:
        every = torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens)
        positions = cache.fresh if cache.layers else every
        dtype = next(self.network.parameters()).dtype
        bias = torch.zeros(len(tokens), 1, 1, tokens.shape[1], dtype=dtype, device=tokens.device)
        if attention_mask is not None:
            bias.masked_fill_(attention_mask[:, None, None] == 0, torch.finfo(dtype).min)
        states = self.network(
            tokens.gather(1, positions), attention_mask=bias, position_ids=positions, cache=cache
        ).last_hidden_state
        index = at - self.shift - positions[:, :1]
        return select(states, index.clamp(0, states.shape[1] - 1))
