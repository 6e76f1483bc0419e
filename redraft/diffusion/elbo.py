"""The GIDD evidence lower bound, for training and for self-perplexity."""

import torch
from torch import Tensor

from redraft.diffusion.noise import Noise


def negative_elbo(logits: Tensor, clean: Tensor, noisy: Tensor, t: Tensor, noise: Noise) -> Tensor:
    """The per-token bound w_t(z, x) * (KL[q_t(. | x) || q_t(. | p)] + IS[q_t(z | x), q_t(z | p)]).

    Args:
        logits: ``[N, V]``, with the mask's at minus infinity.
        clean, noisy: the ids x and z, ``[N]``.
        t: ``[N]``, strictly between 0 and 1.

    Returns:
        ``[N]``, in nats.
    """
    masked = noisy == noise.mask_id
    if noise.p_uniform == 0:
        surprise = torch.nn.functional.cross_entropy(logits, clean, reduction="none")
        return torch.where(masked, surprise / t, 0.0)

    mixture = noise.mixture(t)
    data, floor = mixture.data, mixture.uniform / noise.choices
    odds = data / floor
    # q_t(v | p) = floor * (1 + odds * p_v), so both divergences need only this one table.
    lift = (logits.softmax(-1) * odds[:, None].to(logits.dtype)).log1p_()
    lift_clean, lift_noisy = lift.gather(1, torch.stack([clean, noisy], 1)).unbind(1)
    kl = (data + floor) * odds.log1p() - data * lift_clean - floor * lift.sum(-1)
    log_ratio = torch.where(noisy == clean, odds.log1p(), 0.0) - lift_noisy
    itakura_saito = log_ratio.expm1() - log_ratio

    c, g = noise.uniform_rate(t), noise.uniform_inflow(t)
    kept = g / noise.choices / ((1 - t) * (1 - t + c / noise.choices))
    weight = torch.where(noisy == clean, kept, g / ((1 - t) * c))
    return torch.where(masked, 1 / (t * (1 - t)), weight) * (kl + itakura_saito)
