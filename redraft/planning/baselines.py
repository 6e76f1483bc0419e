"""The methods that need no training, which a planner starts from and has to beat."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from redraft.backbones import Backbone
from redraft.decoding.infill import records_of
from redraft.decoding.state import decode
from redraft.decoding.unmask import Unmask
from redraft.diffusion.noise import Noise
from redraft.planning.openings import PAPER_ANNEALING, TextFirst
from redraft.planning.rollouts import stop_settled
from redraft.records import Record
from redraft.tasks.example import Example

_ORDERS = ("confidence", "margin", "entropy", "left_to_right", "spaced")


def base_orders(sampler: Unmask, infills: bool) -> dict[str, Unmask]:
    """The orders to start from, by name. An order or an annealing that the sampler sets stays."""
    anneal = sampler.eos_anneal or (
        1.0 if infills else PAPER_ANNEALING
    )  # A gap takes no end token.
    orders = _ORDERS if sampler.order == "confidence" else [sampler.order]
    found = {
        order if isinstance(order, str) else "your order": replace(
            sampler, order=order, eos_anneal=anneal
        )
        for order in orders
    }
    if sampler.eos_anneal is None and not infills:
        name, first = next(iter(found.items()))
        found[f"{name}, not annealed"] = replace(first, eos_anneal=1.0)
    return found


def heuristics(sampler: Unmask, length: int, noise: Noise, infills: bool) -> dict[str, Unmask]:
    """The untrained methods that spend just the sampler's steps, for ``length`` positions."""
    found = base_orders(replace(sampler, order="confidence", eos_anneal=None), infills)
    plain = found["confidence"]
    if not infills:
        found["text first"] = replace(plain, opener=TextFirst())
    if sampler.block_length is None:
        size = 32 if length > 64 else 8
        found[f"blocks of {size}"] = replace(plain, block_length=size)
    if noise.corrupts_visible_tokens and sampler.revise == sampler.cache == "none":
        found |= {
            f"{name}, revised": replace(found[name], revise="replace")
            for name in list(found)
            if name.startswith(("blocks", "left", "spaced")) or name == "confidence"
        }
    return found


def answers(
    backbone: Backbone, sampler: Unmask, examples: Sequence[Example], seed: int
) -> list[Record]:
    """The records of examples that share a state, each stopped once its text is settled."""
    steps = decode(
        lambda state: sampler.step(backbone, stop_settled(state, backbone.codec, sampler)),
        sampler.start(backbone, examples, seed),
    )
    return records_of(backbone.codec, examples, deque(steps, 1)[0], sampler.shape[0])
