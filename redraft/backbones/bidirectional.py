"""A transformers decoder run with no causal mask, which is what LLaDA and Dream both are."""

from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from redraft.backbones.base import Backbone, Defaults, select
from redraft.backbones.codec import Codec
from redraft.backbones.key_values import KeyValues
from redraft.diffusion.noise import Noise
from redraft.errors import RedraftError


def require(folder: Path, config: dict[str, Any], supported: dict[str, Any]) -> None:
    """Refuse a config that describes another network than the one we would build."""
    for name, value in supported.items():
        if (config.get(name, value) or None) != (value or None):
            raise RedraftError(
                f"{folder / 'config.json'}: {name}={config[name]!r} is not supported, only "
                f"{value!r}."
            )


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
