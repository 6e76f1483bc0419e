"""Everything around the generation window, so that a step need see only the window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from redraft.backbones import Backbone
from redraft.backbones.key_values import KeyValues
from redraft.diffusion.sampling import Streams
from redraft.errors import RedraftError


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
        canvas: ``[B, T]`` ids, with a placeholder where the window goes.
        attention: ``[B, T]``, or None where nothing is padding.
        start, length: ``[B]``, where each window lies.
        rows: ``[B]``, each row's index into ``ids``, which name the examples in messages.
        infills: whether the windows are gaps in given text, which take no special token.
        lead: ``[B]``, the tokens of the prompt that lie in the window's first block.
        starts: the least and the greatest ``start``, or bounds on them, known without the device.
        blocks: ``[B, T]``, each position's block, if the backbone's sight depends on that. The
            window begins in block 0.
        block, width: the block that is being decoded, and the columns that it can see.
        is_finished: whether the state holds finished texts, which a block-causal model reads
            beside their noisy copies.
        guidance: the weight of classifier-free guidance.
    """

    canvas: Tensor
    attention: Tensor | None
    start: Tensor
    length: Tensor
    streams: Streams
    ids: Sequence[str]
    rows: Tensor
    lead: Tensor
    starts: tuple[int, int]
    blocks: Tensor | None = None
    block: int = 0
    width: int | None = None
    cache: KeyValues | None = None
    infills: bool = False
    is_finished: bool = False
    guidance: float = 0.0

    @classmethod
    def around(
        cls,
        backbone: Backbone,
        ids: Sequence[str],
        prompts: Sequence[list[int]],
        lengths: Sequence[int],
        streams: Streams,
        block_length: int | None = None,
    ) -> Self:
        """Lay out one window of ``lengths[i]`` tokens after each prompt."""
        for id_, prompt, length in zip(ids, prompts, lengths, strict=True):
            if length > (fits := room(backbone, len(prompt))):
                advice = f"Set sampler.length to {fits} or less" if fits > 0 else "Shorten it"
                raise RedraftError(
                    f"Example {id_}: its prompt ({len(prompt)} tokens) and window ({length}) "
                    f"exceed the {backbone.max_length} positions of the backbone. {advice}, or "
                    "choose another backbone."
                )
        (before, after), filler = backbone.wrapping, backbone.codec.end_ids[0]
        rows = [before + p + [filler] * n + after for p, n in zip(prompts, lengths, strict=True)]
        device, width = backbone.device, backbone.max_length if backbone.fixed_length else None
        padded = not backbone.fixed_length and len(set(map(len, rows))) > 1
        canvas, streams = pad(rows, filler, width).to(device), Streams(streams.keys.to(device))
        starts = [len(before) + len(prompt) for prompt in prompts]
        start = torch.tensor(starts, device=device)
        size = block_length or backbone.defaults.block_length or 1
        lead = start % size * backbone.blocks_from_start
        offset = torch.arange(canvas.shape[1], device=device) - start[:, None]
        if backbone.sight == "noisy":
            canvas = canvas.where(
                offset < 0, backbone.noise.prior(streams.uniform(canvas.shape[1], "prior"))
            )
        return cls(
            canvas=canvas,
            attention=pad([[1] * len(row) for row in rows], 0).to(device) if padded else None,
            start=start,
            length=torch.tensor(lengths, device=device),
            streams=streams,
            ids=ids,
            rows=torch.arange(len(rows), device=device),
            lead=lead,
            starts=(min(starts), max(starts)),
            blocks=None if backbone.sight == "all" else (offset + lead[:, None]) // size,
        )

    def __getitem__(self, rows: Tensor) -> Self:
        batched: dict[str, Any] = {
            k: v for k, v in vars(self).items() if isinstance(v, Tensor | Streams | KeyValues)
        }
        return replace(self, **{name: value[rows] for name, value in batched.items()})

    def trimmed(self) -> Self:
        """Without the columns that are padding in every row."""
        starts = int(self.start.min()), int(self.start.max())
        if self.attention is None:
            return replace(self, starts=starts)
        shortest, longest = map(int, self.attention.sum(1).aminmax())
        return replace(
            self,
            canvas=self.canvas[:, :longest],
            attention=self.attention[:, :longest] if shortest < longest else None,
            blocks=None if self.blocks is None else self.blocks[:, :longest],
            starts=starts,
        )

    def holding(self, window: Tensor) -> Tensor:
        """The backbone's ``[B, T]`` input for these ``[B, L]`` windows."""
        offset = torch.arange(self.canvas.shape[1], device=window.device) - self.start[:, None]
        inside = (offset >= 0) & (offset < self.length[:, None])
        return window.gather(1, offset.clamp(0, window.shape[1] - 1)).where(inside, self.canvas)

    def columns(self, begin: int, count: int, width: int) -> Tensor:
        """``[B, count]``, from ``begin`` past the first block's start, moved into ``width``."""
        count = min(count, width)
        first = (self.start - self.lead + begin).clamp(0, width - count)
        return first[:, None] + torch.arange(count, device=first.device)
