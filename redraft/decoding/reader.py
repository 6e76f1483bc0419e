"""Where a step calls the backbone, and so where forward passes are counted."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding import sight
from redraft.decoding.frame import Frame
from redraft.decoding.schedules import Step
from redraft.decoding.state import BACKBONE_FAULT, State
from redraft.diffusion.ids import on_device


def _first(mask: Tensor, count: int) -> Tensor:
    """The flat indices of the ``count`` marks in ``mask``, with no wait for the device."""
    return mask.flatten().nonzero_static(size=count)[:, 0]


class Positions:
    """The N marked positions of a ``[B, L]`` mask, row by row.

    Args:
        counts: how many each row has. Where a schedule knows that, nothing is read from the
            device, and every shape follows from the schedule.
    """

    def __init__(self, mask: Tensor, counts: list[int] | None = None) -> None:
        self.mask = mask
        self.counts: list[int] = mask.sum(1).tolist() if counts is None else counts
        self.index = _first(mask, sum(self.counts))

    @classmethod
    def of_each(cls, *masks: Tensor) -> list["Positions"]:
        """Those of several masks, for one wait."""
        return list(map(cls, masks, torch.stack(masks).sum(2).tolist()))

    def __or__(self, other: "Positions") -> "Positions":
        """With positions that it does not have."""
        counts = [one + two for one, two in zip(self.counts, other.counts, strict=True)]
        return Positions(self.mask | other.mask, counts)

    def among(self, others: "Positions") -> Tensor:
        """``[N]``, where each comes in ``others``, which include them."""
        return others.mask.flatten().cumsum(0)[self.index] - 1

    def __len__(self) -> int:
        return len(self.index)

    def take(self, values: Tensor) -> Tensor:
        """``[N]`` of ``[B, L]`` values."""
        return values.flatten()[self.index]

    def put(self, base: Tensor, values: Tensor) -> Tensor:
        """``[B, L]`` ``base``, with ``[N]`` values in their places."""
        return base.flatten().index_copy(0, self.index, values.to(base.dtype)).view_as(base)


class Reader:
    """One step's access to the backbone. ``state`` is the step's own, plus what it has cost."""

    def __init__(self, backbone: Backbone, state: State) -> None:
        self.backbone, self.state = backbone, state

    def charge(self, forwards: Tensor) -> None:
        """Add ``[B]`` forward passes."""
        self.state = replace(self.state, forwards=self.state.forwards + forwards)

    def predictions(self, hidden: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """``Backbone.predictions``, less the tokens that cannot stand in these windows."""
        for chunk, logits in self.backbone.predictions(hidden):
            if self.state.frame.infills:
                special = on_device(self.backbone.codec.sorted_special_ids, logits.device)
                logits.index_fill_(1, special, -torch.inf)
            yield chunk, logits

    def hidden(self, window: Tensor, t: float | Tensor, wanted: Positions) -> Tensor:
        """``[N, D]`` states of the ``wanted`` positions of ``[B, L]`` windows at noise level ``t``.

        A row with no wanted position is left out of the forward pass, and costs nothing.
        """

        def read(rows: Tensor, frame: Frame, tokens: Tensor, at: Tensor) -> Tensor:
            time = t[rows] if isinstance(t, Tensor) else torch.full((1,), t, device=at.device)
            clean = frame.holding(self.state.tokens[rows]) if frame.is_finished else None
            states = self._states(frame, tokens, clean, time, at)
            if not frame.guidance:
                return states
            self.charge(wanted.mask.any(1))
            # The head is linear, so guiding its input guides the logits, for half of its cost.
            free = self._states(frame, self._unprompted(frame, tokens), None, time, at)
            return free.lerp(states, 1 + frame.guidance)

        return self._forward(read, window, wanted)

    def shadowed(self, wanted: Positions, step: Step) -> Tensor:
        """``[N, D]`` states of positions in the step's block, each with its own token hidden."""

        def read(_: Tensor, frame: Frame, tokens: Tensor, at: Tensor) -> Tensor:
            return sight.read_shadowed(self.backbone, frame, tokens, at, step)

        return self._forward(read, self.state.tokens, wanted)

    def _forward(
        self,
        read: Callable[[Tensor, Frame, Tensor, Tensor], Tensor],
        window: Tensor,
        wanted: Positions,
    ) -> Tensor:
        """``read`` gets the live rows, their frame and ids, and the ``[B, K]`` columns to give."""
        live, frame, mask = wanted.mask.any(1), self.state.frame, wanted.mask
        rows = _first(live, sum(count > 0 for count in wanted.counts))
        if len(rows) < len(window):
            frame, window, mask = frame[rows], window[rows], mask[rows]
        tokens = frame.holding(window)
        columns = mask.byte().argsort(dim=1, descending=True, stable=True)[:, : max(wanted.counts)]
        states = read(
            rows, frame, tokens, (frame.start[:, None] + columns).clamp(max=tokens.shape[1] - 1)
        )
        self.charge(live)
        broken = ~states.sum((1, 2), dtype=torch.float32).isfinite()
        self.state = self.state.flagged(live.index_copy(0, rows, broken), BACKBONE_FAULT)
        if self.backbone.fixed_length:
            # With relative positions, a row of nothing but masks gives one state everywhere.
            # Make that exact, or rounding would break the tie, differently in each batch size.
            states = states[:, :1].where((tokens == tokens[:, :1]).all(1)[:, None, None], states)
        states = states.flatten(0, 1)[_first(mask.gather(1, columns), len(wanted))]
        # The loop goes on until the fault is read, and a draw from NaN would fail before that.
        return states.nan_to_num_(0, 0, 0)

    def _states(
        self, frame: Frame, tokens: Tensor, clean: Tensor | None, t: Tensor, at: Tensor
    ) -> Tensor:
        if clean is not None and self.backbone.sight == "blocks":
            return sight.read_beside(self.backbone, frame, clean, tokens, at)
        if frame.cache is None and frame.blocks is None:
            return self.backbone.hidden(tokens, t, frame.attention, at)
        return sight.read(self.backbone, frame, tokens, at)

    def _unprompted(self, frame: Frame, tokens: Tensor) -> Tensor:
        columns = torch.arange(tokens.shape[1], device=tokens.device)
        in_prompt = (columns >= len(self.backbone.wrapping[0])) & (columns < frame.start[:, None])
        return tokens.masked_fill(in_prompt, self.backbone.noise.mask_id)


class CountedBackbone:
    """The backbone as a plug-in gets it: the sequences that it runs are charged to the batch."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._sequences = reader, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader.backbone, name)

    def hidden(self, tokens: Tensor, *arguments: Any, **named: Any) -> Tensor:
        """``Backbone.hidden``. Which example a sequence serves is unknown, so rows take turns."""
        size = len(self._reader.state.tokens)
        turns = torch.arange(self._sequences, self._sequences + len(tokens), device=tokens.device)
        self._reader.charge((turns % size).bincount(minlength=size))
        self._sequences += len(tokens)
        return self._reader.backbone.hidden(tokens, *arguments, **named)
