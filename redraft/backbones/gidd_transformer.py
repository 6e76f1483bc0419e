"""The network of GIDD 3B and 10B. Attribute names are those of the released checkpoints."""

import torch
from pydantic import PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn
from torch.nn import functional as F

from redraft.backbones.key_values import KeyValues

# Attention scores alive at once. The soft cap rules out the fused kernels, which keep none.
_SCORES_AT_ONCE = 1 << 27


@dataclass(frozen=True)
class Shape:
    """The fields of its ``config.json`` that shape the network."""

    vocab_size: PositiveInt
    hidden_size: PositiveInt
    head_dim: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    max_position_embeddings: PositiveInt
    rms_norm_eps: PositiveFloat
    rope_theta: PositiveFloat
    attn_soft_cap: PositiveFloat
    resid_scale: float
    head_scaling: float


class Norm(nn.Module):
    """RMS norm, with a gain of 1 + weight."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.zeros(shape.hidden_size)), shape.rms_norm_eps

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x.float(), x.shape[-1:], 1 + self.weight.float(), self.eps).to(x.dtype)


class Attention(nn.Module):
    """Soft-capped, with one more key and value that are learned, unrotated and always visible."""

    def __init__(self, shape: Shape, number: int) -> None:
        super().__init__()
        width, self.shape, self.number = shape.hidden_size, shape, number
        self.q_proj, self.k_proj, self.v_proj, self.o_proj = (
            nn.Linear(width, width, bias=False) for _ in range(4)
        )
        self.q_norm, self.k_norm = Norm(shape), Norm(shape)
        self.k_bias, self.v_bias = (
            nn.Parameter(torch.zeros(width // shape.head_dim, shape.head_dim)) for _ in range(2)
        )

    def forward(self, x: Tensor, rope: Tensor, visible: Tensor, cache: KeyValues | None) -> Tensor:
        size, cap = self.shape.head_dim, self.shape.attn_soft_cap
        parts = self.q_norm(self.q_proj(x)), self.k_norm(self.k_proj(x)), self.v_proj(x)
        q, k, v = (part.unflatten(-1, (-1, size)).transpose(1, 2) for part in parts)
        q, k = (part * rope[0] + part.roll(size // 2, -1) * rope[1] for part in (q, k))
        k, v = cache.update(k, v, self.number) if cache else (k, v)
        k, v = (
            torch.cat([bias[:, None].expand(len(x), -1, -1, -1), part], 2)
            for bias, part in ((self.k_bias, k), (self.v_bias, v))
        )
        hidden_keys = ~F.pad(visible, (1, 0), value=True)[:, None]

        def attended(rows: slice) -> Tensor:
            scores = (q[rows] / (size**0.5 * cap) @ k[rows].mT).tanh_().mul_(cap)
            weights = scores.masked_fill_(hidden_keys[rows], -torch.inf).softmax(-1, torch.float32)
            return weights.to(v.dtype) @ v[rows]

        step = max(1, _SCORES_AT_ONCE // (q.shape[1] * q.shape[2] * k.shape[2]))
        heads = torch.cat([attended(slice(row, row + step)) for row in range(0, len(x), step)])
        return self.o_proj(heads.transpose(1, 2).flatten(2))


class Layer(nn.Module):
    """Attention, and an MLP with a squared ReLU."""

    def __init__(self, shape: Shape, number: int) -> None:
        super().__init__()
        width, inner = shape.hidden_size, shape.intermediate_size
        self.attn_layernorm, self.mlp_layernorm = Norm(shape), Norm(shape)
        self.self_attn = Attention(shape, number)
        self.mlp = nn.ModuleDict(
            {"up_proj": nn.Linear(width, inner), "down_proj": nn.Linear(inner, width)}
        )
        self.scale = shape.resid_scale / shape.num_hidden_layers

    def forward(self, x: Tensor, rope: Tensor, visible: Tensor, cache: KeyValues | None) -> Tensor:
        x = x + self.scale * self.self_attn(self.attn_layernorm(x), rope, visible, cache)
        inner = self.mlp["up_proj"](self.mlp_layernorm(x)).relu().square()
        return x + self.scale * self.mlp["down_proj"](inner)


class Transformer(nn.Module):
    """The arguments of ``Backbone.attend`` in, the input of the vocabulary head out."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embed_tokens = nn.Embedding(shape.vocab_size, shape.hidden_size)
        self.layers = nn.ModuleList(Layer(shape, n) for n in range(shape.num_hidden_layers))
        self.norm = Norm(shape)

    def forward(
        self, tokens: Tensor, positions: Tensor, visible: Tensor, cache: KeyValues | None
    ) -> Tensor:
        x, half = self.embed_tokens(tokens), self.shape.head_dim // 2
        rates = self.shape.rope_theta ** -(torch.arange(half, device=x.device) / half)
        angles = positions[:, None, :, None] * rates
        cos, sin = angles.cos(), angles.sin()
        rope = torch.stack([torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)]).to(x.dtype)
        for layer in self.layers:
            x = layer(x, rope, visible, cache)
        return self.norm(x)
