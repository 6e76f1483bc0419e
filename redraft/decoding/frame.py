"""Everything around the generation window, so that samplers need see only the window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from redraft.backbones import Backbone
from redraft.backbones.key_values import KeyValues
from redraft.errors import RedraftError
from redraft.sampling import Streams


def room(backbone: Backbone, prompt_length: int) -> int:
    """The longest window that fits after a prompt."""
    return backbone.max_length - prompt_length - sum(map(len, backbone.wrapping))


def pad(rows: Sequence[Sequence[int]], value: int, length: int | None = None) -> Tensor:
    """``[B, length]`` from rows of any lengths, filled on the right."""
    length = max(map(len, rows)) if length is None else length
    return torch.tensor([[*row, *[value] * (length - len(row))] for row in rows])


@dataclass(frozen=True)
class Frame:
    """A batch laid out as prompt, window, padding.

    Attributes:
        canvas: ``[B, T]`` ids, whose window is overwritten on every forward pass.
        attention: ``[B, T]``, or None where nothing is padding.
        start, length: ``[B]``, where each window lies.
        rows: ``[B]``, each row's index into ``ids``.
    """

    backbone: Backbone
    canvas: Tensor
    attention: Tensor | None
    start: Tensor
    length: Tensor
    streams: Streams
    ids: Sequence[str]
    rows: Tensor
    cache: KeyValues | None = None

    @classmethod
    def around(
        cls,
        backbone: Backbone,
        ids: Sequence[str],
        prompts: Sequence[list[int]],
        lengths: Sequence[int],
        streams: Streams,
    ) -> Self:
        """Lay out one window of ``lengths[i]`` tokens after each prompt."""
        for id_, prompt, length in zip(ids, prompts, lengths, strict=True):
            if length > (fits := room(backbone, len(prompt))):
                advice = f"Set sampler.length to {fits} or less" if fits > 0 else "Shorten it"
                raise RedraftError(
                    f"Example {id_}: its prompt ({len(prompt)} tokens) and window ({length}) "
                    "exceed "
                    f"the {backbone.max_length} positions of the backbone. {advice}, or choose "
                    "another backbone."
                )
        (before, after), filler = backbone.wrapping, backbone.codec.end_ids[0]
        rows = [before + p + [filler] * n + after for p, n in zip(prompts, lengths, strict=True)]
        device = backbone.device
        padded = not backbone.fixed_length and len(set(map(len, rows))) > 1
        return cls(
            backbone=backbone,
            canvas=pad(rows, filler, backbone.max_length if backbone.fixed_length else None).to(
                device
            ),
            attention=pad([[1] * len(row) for row in rows], 0).to(device) if padded else None,
            start=torch.tensor([len(before) + len(prompt) for prompt in prompts], device=device),
            length=torch.tensor(lengths, device=device),
            streams=Streams(streams.keys.to(device)),
            ids=ids,
            rows=torch.arange(len(rows), device=device),
        )

    def __len__(self) -> int:
        return len(self.canvas)

    def __getitem__(self, rows: Tensor) -> Self:
        return replace(
            self,
            canvas=self.canvas[rows],
            attention=None if self.attention is None else self.attention[rows],
            start=self.start[rows],
            length=self.length[rows],
            streams=self.streams[rows],
            rows=self.rows[rows],
            cache=None if self.cache is None else self.cache[rows],
        )

    def masked_window(self, length: int) -> Tensor:
        """``[B, length]`` mask ids."""
        return self.canvas.new_full((len(self), length), self.backbone.noise.mask_id)

    def caching(self, begin: int, end: int) -> Self:
        """With an empty cache: after the next pass, only ``window[begin:end]`` is recomputed."""
        # One position more on the left, from which Dream predicts the first.
        first = (self.start + begin - 1).clamp(min=0)
        count = min(end - begin + 1, self.canvas.shape[1] - int(first.max()))
        fresh = first[:, None] + torch.arange(count, device=first.device)
        return replace(self, cache=KeyValues(torch.arange(len(self), device=first.device), fresh))

    def hidden(self, window: Tensor, t: float | Tensor, wanted: Tensor) -> Tensor:
        """One forward pass on ``[B, L]`` windows: ``[N, D]`` for the N ``wanted`` positions."""
        offset = torch.arange(self.canvas.shape[1], device=window.device) - self.start[:, None]
        inside = (offset >= 0) & (offset < self.length[:, None])
        tokens = window.gather(1, offset.clamp(0, window.shape[1] - 1)).where(inside, self.canvas)
        columns = wanted.byte().argsort(dim=1, descending=True, stable=True)
        columns = columns[:, : int(wanted.sum(1).max())]
        at = (self.start[:, None] + columns).clamp(max=tokens.shape[1] - 1)
        if self.cache is None:
            time = torch.as_tensor(t, device=window.device).reshape(-1)
            states = self.backbone.hidden(tokens, time, self.attention, at)
        else:
            states = self.backbone.hidden_cached(tokens, self.attention, at, self.cache)
        broken = ~states.sum((1, 2), dtype=torch.float32).isfinite()
        if broken.any():
            id_ = self.ids[int(self.rows[broken][0])]
            raise RedraftError(
                f"The backbone gave NaN or infinity on example {id_}. "
                "Check its weights, or try backbone.dtype=float32."
            )
        if self.backbone.fixed_length:
            # With relative positions, a row of nothing but masks gives one state everywhere.
            # Make that exact, or rounding would break the tie, differently in each batch size.
            states = states[:, :1].where((tokens == tokens[:, :1]).all(1)[:, None, None], states)
        return states[wanted.gather(1, columns)]
