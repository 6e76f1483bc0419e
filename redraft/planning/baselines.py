"""The methods that need no training, which a planner starts from and has to beat."""

from dataclasses import replace

from redraft.decoding.unmask import Unmask
from redraft.diffusion.noise import Noise
from redraft.planning.openings import PAPER_ANNEALING, TextFirst

_ORDERS = ("confidence", "margin", "entropy", "left_to_right", "spaced")
_THRESHOLDS = (0.4, 0.7, 0.9, 0.99)


def base_orders(sampler: Unmask, infills: bool) -> dict[str, Unmask]:
    """The orders to start from, by name. What the sampler sets itself stays."""
    # A gap takes no end token.
    anneal = sampler.eos_anneal or (1.0 if infills else PAPER_ANNEALING)
    orders = _ORDERS if sampler.order == "confidence" else [sampler.order]
    found = {
        order if isinstance(order, str) else "your order": replace(
            sampler, order=order, eos_anneal=anneal
        )
        for order in orders
    }
    name, first = next(iter(found.items()))
    if sampler.threshold is None:
        unhurried = replace(first, schedule="single") if sampler.schedule == "even" else first
        found |= {f"threshold {p}": replace(unhurried, threshold=p) for p in _THRESHOLDS}
    if sampler.eos_anneal is None and not infills:
        found[f"{name}, not annealed"] = replace(first, eos_anneal=1.0)
    return found


def heuristics(sampler: Unmask, length: int, noise: Noise, infills: bool) -> dict[str, Unmask]:
    """The untrained methods that spend at most the sampler's steps, for ``length`` positions."""
    found = base_orders(replace(sampler, order="confidence", eos_anneal=None), infills)
    plain = found["confidence"]
    if not infills:
        found["text first"] = replace(plain, opener=TextFirst())
    if sampler.block_length is None:
        size = 32 if length > 64 else 8
        found[f"blocks of {size}"] = replace(plain, block_length=size)
    if noise.corrupts_visible_tokens and sampler.revise == "none" and not sampler.approximates:
        revised = ["confidence", "left_to_right", *(name for name in found if "threshold" in name)]
        found |= {f"{name}, revised": replace(found[name], revise="replace") for name in revised}
    return found
