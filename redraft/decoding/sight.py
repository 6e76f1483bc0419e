"""Forward passes in which not every token sees every other, or not every token is computed."""

from dataclasses import replace

import torch
from torch import Tensor

from redraft.backbones import Backbone
from redraft.backbones.base import select
from redraft.backbones.key_values import KeyValues
from redraft.decoding.frame import Frame
from redraft.decoding.schedules import Step


def _every(tokens: Tensor) -> Tensor:
    return torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens)


def visible(backbone: Backbone, frame: Frame, positions: Tensor, width: int) -> Tensor:
    """``[B, Q, width]`` or ``[B, 1, width]``: what the tokens at ``[B, Q]`` positions see."""
    real = torch.ones_like(frame.canvas) if frame.attention is None else frame.attention
    seen = real[:, None, :width].bool()
    if frame.blocks is None:
        return seen
    ranks = frame.blocks if backbone.sight == "blocks" else (frame.blocks >= frame.block).long()
    return seen & (ranks[:, None, :width] <= ranks.gather(1, positions)[..., None])


def opened(backbone: Backbone, frame: Frame, step: Step, work: Tensor, cache: str) -> Frame:
    """At the start of a block, with any ``cache`` empty for the rows with ``[B, L]`` ``work``."""
    width, size, earlier = frame.canvas.shape[1], step.end - step.begin, None
    if backbone.sight == "blocks":
        lead = frame.starts[1] % size * backbone.blocks_from_start
        width = min(width, frame.starts[1] - lead + step.end)
    frame = replace(frame, block=step.block, width=width)
    if cache == "none":
        return frame
    if backbone.sight == "blocks":
        fresh = frame.columns(step.begin, size, width)
        if frame.cache and frame.cache.layers:
            # The block before has changed since its last pass, and is recomputed in this one.
            before = frame.cache.fresh.shape[1]
            both = frame.columns(step.begin - before, before + size, width)
            earlier = replace(frame.cache, fresh=both, width=width, earlier=None)
    elif backbone.sight == "noisy":
        fresh = frame.columns(step.begin, width - frame.starts[0] - step.begin, width)
    else:  # One position more on the left, from which Dream predicts the first.
        end = step.end if cache == "dual" else work.shape[1]
        fresh = frame.columns(step.begin - 1, end - step.begin + 1, width)
    return replace(frame, cache=KeyValues(work.any(1).cumsum(0) - 1, fresh, width, earlier))


def read(backbone: Backbone, frame: Frame, tokens: Tensor, at: Tensor) -> Tensor:
    """``[B, K, D]`` states of ``[B, T]`` tokens, under the frame's blocks and through its cache."""
    tokens, due = tokens[:, : frame.width], frame.cache.due if frame.cache else None
    positions = _every(tokens) if due is None else due
    seen = visible(backbone, frame, positions, tokens.shape[1])
    states = backbone.attend(tokens.gather(1, positions), positions, seen, frame.cache)
    return select(states, (at - backbone.shift - positions[:, :1]).clamp(0, states.shape[1] - 1))


def read_beside(
    backbone: Backbone, frame: Frame, clean: Tensor, noisy: Tensor, at: Tensor
) -> Tensor:
    """The same for noise in every block at once. Each sees the ``clean`` ones before it.

    That is how a block-causal model is trained: it has never seen noise in an earlier block.
    """
    assert frame.blocks is not None
    positions = _every(clean)
    seen = visible(backbone, frame, positions, clean.shape[1])
    own = frame.blocks[:, None] == frame.blocks[..., None]
    rows = torch.cat([seen, torch.zeros_like(seen)], 2), torch.cat([seen & ~own, seen & own], 2)
    states = backbone.attend(
        torch.cat([clean, noisy], 1), positions.repeat(1, 2), torch.cat(rows, 1)
    )
    return select(states, at + clean.shape[1])


def read_shadowed(
    backbone: Backbone, frame: Frame, tokens: Tensor, at: Tensor, step: Step
) -> Tensor:
    """The same in the step's block, where a visible token gets the state of its shadow.

    The shadow is a copy of the block, all masks, which nothing else sees. Each of its positions
    sees all that the block does, but for the token that it stands for.
    """
    tokens = tokens[:, : frame.width]
    block = frame.columns(step.begin, step.end - step.begin, tokens.shape[1])
    size = block.shape[1]
    width, positions = tokens.shape[1], torch.cat([_every(tokens), block], 1)
    seen = visible(backbone, frame, positions, width).expand(-1, width + size, -1)
    is_shadow = (_every(positions) >= width)[..., None]
    is_own = positions[..., None] == _every(tokens)[:, None]
    real = seen[:, width:].gather(2, block[:, None].expand(-1, size, -1))
    shadow = torch.cat([real.new_zeros(len(real), width, size), real], 1)
    masks = torch.full_like(block, backbone.noise.mask_id)
    states = backbone.attend(
        torch.cat([tokens, masks], 1),
        positions,
        torch.cat([seen & ~(is_shadow & is_own), shadow], 2),
    )
    is_visible = tokens.gather(1, block) != masks
    chosen = states[:, width:].where(is_visible[..., None], select(states, block))
    return select(chosen, (at - block[:, :1]).clamp(0, size - 1))
