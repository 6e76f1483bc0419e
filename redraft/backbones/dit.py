"""GIDD's diffusion transformer. Attribute names are those of the released checkpoints."""

import math
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from pydantic.dataclasses import dataclass
from torch import Tensor, nn
from torch.nn import functional as F

TIME_FEATURES = 256


@dataclass(frozen=True)
class DitConfig:
    """The fields of a GIDD ``config.json`` that shape the network and its noise."""

    vocab_size: PositiveInt
    max_seq_len: PositiveInt
    hidden_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    timestep_cond_dim: PositiveInt
    p_uniform: Annotated[float, Field(ge=0, lt=1)]
    t_eps: float = 1e-4


def _frequencies(count: int, device: torch.device) -> Tensor:
    return torch.exp(torch.arange(count, device=device) * (-math.log(10000) / count))


def _zero_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class ModulatedNorm(nn.Module):
    """LayerNorm(x) * weight * (1 + scale) + shift."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
        gain, shift = self.weight * (1 + scale), shift.to(x.dtype)  # Autocast halves the shift.
        if len(gain) == 1:  # One time for the whole batch: the norm's own affine step does it all.
            return F.layer_norm(x, x.shape[-1:], gain.flatten(), shift.flatten())
        return torch.addcmul(shift, F.layer_norm(x, x.shape[-1:]), gain)


class TanhGelu(nn.Module):
    """GELU in its tanh form. Written with a sigmoid, the same function is faster on a CPU."""

    def forward(self, x: Tensor) -> Tensor:
        if x.requires_grad or x.device.type != "cpu" or x.dtype != torch.float32:
            return F.gelu(x, approximate="tanh")
        slope = 2 * math.sqrt(2 / math.pi)
        return (
            torch.addcmul(x.new_tensor(slope), x, x, value=0.044715 * slope)
            .mul_(x)
            .sigmoid_()
            .mul_(x)
        )


class Block(nn.Module):
    """Attention and an MLP, each modulated and gated by the time."""

    def __init__(self, config: DitConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.heads = config.num_attention_heads
        self.norm1, self.norm2 = ModulatedNorm(width), ModulatedNorm(width)
        self.attn_qkv = nn.Linear(width, 3 * width, bias=False)
        self.attn_out = nn.Linear(width, width, bias=False)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), TanhGelu(), nn.Linear(4 * width, width)
        )
        self.adaLN_modulation = _zero_linear(config.timestep_cond_dim, 6 * width)

    def forward(
        self, x: Tensor, time: Tensor, rope: Tensor, mask: Tensor | None, at: Tensor | None
    ) -> Tensor:
        shift1, scale1, gate1, shift2, scale2, gate2 = self.adaLN_modulation(time).chunk(6, -1)
        qkv = self.attn_qkv(self.norm1(x, shift1, scale1)).unflatten(-1, (3, self.heads, -1))
        qk, v = qkv[:, :, :2], qkv[:, :, 2]
        q, k = torch.addcmul(qk * rope[0], qk.roll(qk.shape[-1] // 2, -1), rope[1]).unbind(2)
        if at is not None:
            x, q = x.take_along_dim(at[..., None], 1), q.take_along_dim(at[..., None, None], 1)
        attended = F.scaled_dot_product_attention(
            q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), mask
        )
        x = torch.addcmul(x, gate1, self.attn_out(attended.transpose(1, 2).flatten(2)))
        return torch.addcmul(x, gate2, self.mlp(self.norm2(x, shift2, scale2)))


class OutputLayer(nn.Module):
    """The last norm. ``linear``, the vocabulary head, is applied by the caller."""

    def __init__(self, config: DitConfig) -> None:
        super().__init__()
        self.norm_final = ModulatedNorm(config.hidden_size)
        self.linear = _zero_linear(config.hidden_size, config.vocab_size)
        self.adaLN_modulation = _zero_linear(config.timestep_cond_dim, 2 * config.hidden_size)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        return self.norm_final(x, *self.adaLN_modulation(time).chunk(2, -1))


class Dit(nn.Module):
    """Token ids and a time in, the input of the vocabulary head out."""

    def __init__(self, config: DitConfig) -> None:
        super().__init__()
        self.config = config
        cond = config.timestep_cond_dim
        table = nn.Parameter(torch.empty(config.vocab_size, config.hidden_size).uniform_(-1, 1))
        self.vocab_embed = nn.ParameterDict({"embedding": table})
        mlp = nn.Sequential(nn.Linear(TIME_FEATURES, cond), nn.SiLU(), nn.Linear(cond, cond))
        self.sigma_map = nn.ModuleDict({"mlp": mlp})
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.num_hidden_layers))
        self.output_layer = OutputLayer(config)

    def rope(self, length: int, device: torch.device) -> Tensor:
        """Cosines and signed sines, ``[2, length, 1, 1, head size]``.

        They are no buffer, so neither loading nor a cast of the module can spoil them.
        """
        half = self.config.hidden_size // self.config.num_attention_heads // 2
        angles = torch.arange(length, device=device)[:, None] * _frequencies(half, device)
        cos, sin = angles.cos(), angles.sin()
        return torch.stack([torch.cat([cos, cos], 1), torch.cat([-sin, sin], 1)])[:, :, None, None]

    def forward(
        self,
        tokens: Tensor,
        t: Tensor,
        attention_mask: Tensor | None = None,
        at: Tensor | None = None,
    ) -> Tensor:
        """``[B, L]`` ids at time ``t`` (``[B]`` or ``[1]``) to ``[B, L, D]``.

        With ``at``, ``[B, K]`` positions, the last block works on those alone: ``[B, K, D]``.
        """
        x = F.embedding(tokens, self.vocab_embed["embedding"])
        angles = t.float().reshape(-1, 1, 1) * _frequencies(TIME_FEATURES // 2, x.device)
        features = torch.cat([angles.cos(), angles.sin()], -1).to(x.dtype)
        time = F.silu(self.sigma_map["mlp"](features))
        rope = self.rope(tokens.shape[1], x.device).to(x.dtype)
        mask = None if attention_mask is None else attention_mask.bool()[:, None, None]
        for block in self.blocks:
            x = block(x, time, rope, mask, at if block is self.blocks[-1] else None)
        return self.output_layer(x, time)
