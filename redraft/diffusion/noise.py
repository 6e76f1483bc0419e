"""The forward noise process: how a token is kept, masked or replaced at time t."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor


class Mixture(NamedTuple):
    """Probabilities that a token is kept, masked, or drawn uniformly. They sum to one."""

    data: Tensor
    mask: Tensor
    uniform: Tensor


@dataclass(frozen=True)
class Noise:
    """GIDD's hybrid noise. Pure masking is the case ``p_uniform = 0``."""

    vocab_size: int
    mask_id: int
    p_uniform: float = 0.0
    # Masked LMs see random tokens in training, but on no schedule that an ELBO could use.
    unscheduled_replacements: bool = False

    # Whether its noise ever masks, so that a model knows what a mask is.
    has_masks: ClassVar[bool] = True

    @property
    def corrupts_visible_tokens(self) -> bool:
        """Whether a model trained under this noise has learned to doubt a token it can see."""
        return self.p_uniform > 0 or self.unscheduled_replacements

    @property
    def choices(self) -> int:
        """The number of ids that uniform noise draws from: all but the mask."""
        return self.vocab_size - 1

    def uniform_rate(self, t: Tensor) -> Tensor:
        """c = 2p / (1 - p) * sqrt(t (1 - t)), in the shape of ``t``."""
        return 2 * self.p_uniform / (1 - self.p_uniform) * (t * (1 - t)).sqrt()

    def uniform_inflow(self, t: Tensor) -> Tensor:
        """c + (1 - t) dc/dt, which weighs a visible token in the ELBO."""
        c = self.uniform_rate(t)
        return c + c * (1 - 2 * t) / (2 * t)

    def mixture(self, t: Tensor) -> Mixture:
        """(1 - t, t, c) / (1 + c), each in the shape of ``t``."""
        c = self.uniform_rate(t)
        return Mixture((1 - t) / (1 + c), t / (1 + c), c / (1 + c))

    def mass(self, tokens: Tensor, t: Tensor) -> Tensor:
        """n_t(z), the noise mass on each id of ``tokens``; ``t`` broadcasts against them."""
        mixture = self.mixture(t)
        return torch.where(tokens == self.mask_id, mixture.mask, mixture.uniform / self.choices)

    def prior(self, draws: Tensor) -> Tensor:
        """Pure noise, from one uniform draw a token."""
        return self.corrupt(torch.zeros_like(draws, dtype=torch.long), draws.new_ones(()), draws)

    def corrupt(self, clean: Tensor, t: Tensor, draws: Tensor) -> Tensor:
        """Sample z ~ q_t(. | clean) from one uniform draw a token, in the shape of ``clean``."""
        mixture = self.mixture(t)
        noisy = torch.where(draws >= 1 - mixture.mask, self.mask_id, clean)
        if self.p_uniform == 0:
            return noisy
        # Given that a draw fell in the uniform share, its place in that share is uniform again.
        random = (draws / mixture.uniform * self.choices).clamp(max=self.choices - 1).long()
        return torch.where(draws < mixture.uniform, random + (random >= self.mask_id), noisy)


@dataclass(frozen=True)
class UniformNoise(Noise):
    """No masks: at time t, a token is a uniform draw with probability t."""

    p_uniform: float = 1.0
    has_masks = False

    def uniform_rate(self, t: Tensor) -> Tensor:
        return t

    def uniform_inflow(self, t: Tensor) -> Tensor:
        return torch.ones_like(t)

    def mixture(self, t: Tensor) -> Mixture:
        return Mixture(1 - t, torch.zeros_like(t), t)
