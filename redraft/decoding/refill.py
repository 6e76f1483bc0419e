"""Denoise more rows than a batch holds, and fill the places of finished ones with waiting ones."""

from dataclasses import replace

import torch

from redraft.backbones import Backbone
from redraft.decoding.blocks import BlockSampler
from redraft.decoding.sampler import Sampler
from redraft.decoding.state import State

# The batches whose rows are pooled. A larger pool keeps them fuller, and loses more to a crash.
POOLED_BATCHES = 4
# How often the rows that are left are dealt into new batches.
_STAGES = 8


def _pauses(sampler: Sampler, backbone: Backbone) -> list[int]:
    """The steps before which rows may change batches. A key-value cache is dropped there."""
    if not (isinstance(sampler, BlockSampler) and sampler.stops_early):
        return []
    if sampler.cache_in_use == "auto" and backbone.device.type == "cpu":
        return []  # It would spend more on filling the exact cache again than full batches save.
    is_free = sampler.cache_in_use == "none" and not sampler.anchor
    steps = [step.number for step in sampler.plan[1:] if step.opens_block or is_free]
    stride = len(steps) // _STAGES + 1
    return steps[stride - 1 :: stride]


def denoised(sampler: Sampler, backbone: Backbone, state: State, batch_size: int) -> State:
    """The last state, with at most ``batch_size`` rows in a forward pass.

    All rows go through the steps together, stage by stage. So the rows of a batch are always at
    the same step, and an order need not know that they change.
    """
    live = torch.arange(len(state.tokens), device=backbone.device)
    pauses = iter(_pauses(sampler, backbone) if batch_size > 1 else ())
    while len(live) and state.number < state.total:
        pause = next(pauses, state.total) if len(live) > batch_size else state.total
        for rows in live.split(batch_size):
            batch = state[rows]
            steps = sampler.run(backbone, replace(batch, frame=batch.frame.trimmed()))
            state = state.with_rows(rows, next(each for each in steps if each.number >= pause))
        state = replace(state, number=pause)
        if isinstance(sampler, BlockSampler) and pause < state.total:
            state = sampler.stopped(backbone, state)
            live = state.editable.any(1).nonzero()[:, 0]
    state.check()
    return state
