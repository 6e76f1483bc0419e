"""Cut texts of any length into overlapping windows that the backbone can read."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from redraft.backbones import Backbone
from redraft.backbones.codec import Codec
from redraft.decoding.frame import Frame, pad, room
from redraft.decoding.state import State
from redraft.diffusion.sampling import Streams
from redraft.records import Record

# The share of a window, on each side, that is context and belongs to its neighbour.
CONTEXT_SHARE = 8
# On a CPU, one more forward pass costs about as much as so many tokens.
MOST_PADDING = 24


@dataclass(frozen=True)
class Passage:
    """A finished text as ids, after its prompt. ``active`` marks the positions to work on.

    ``id`` names it in messages, and ``key`` decides its random draws.
    """

    id: str
    key: str
    prompt: list[int]
    tokens: list[int]
    active: list[bool]

    @classmethod
    def of(cls, codec: Codec, record: Record, key: str, frozen: Collection[int] = ()) -> "Passage":
        """A record's text: padding, special tokens and ``frozen`` positions are left alone.

        What a model wrote after the end is read as padding, so stopping early changes nothing.
        """
        tokens = codec.padded(record.tokens or [])
        # What a model makes of a text that it cannot read is noise.
        content = range(0 if codec.mostly_unknown(tokens) else len(tokens))[codec.content(tokens)]
        active = [
            i in content and i not in frozen and id_ not in codec.special_ids
            for i, id_ in enumerate(tokens)
        ]
        prompt = codec.prompt(record.messages or record.prompt, record.prefill or "")
        return cls(record.id, key, prompt, tokens, active)


class Window(NamedTuple):
    """Passage number ``passage`` is read at ``span``, and worked on at ``core``."""

    passage: int
    prompt: list[int]
    span: range
    core: range

    @property
    def size(self) -> int:
        return len(self.prompt) + len(self.span)

    @property
    def in_passage(self) -> slice:
        return slice(self.core.start, self.core.stop)

    @property
    def in_window(self) -> slice:
        return slice(self.core.start - self.span.start, self.core.stop - self.span.start)


def cut(length: int, size: int) -> Iterator[tuple[range, range]]:
    """Spans of at most ``size`` positions, whose cores cover ``range(length)`` exactly once."""
    context, done = size // CONTEXT_SHARE, 0
    while done < length:
        begin = max(0, min(done - context, length - size))
        end = min(begin + size, length)
        core_end = end if end == length else end - context
        yield range(begin, end), range(done, core_end)
        done = core_end


def _windows(backbone: Backbone, index: int, passage: Passage) -> Iterator[Window]:
    prompt, tokens = passage.prompt, passage.tokens
    if len(tokens) > room(backbone, len(prompt)):
        prompt = prompt[-(room(backbone, 0) // 2) :]
    for span, core in cut(len(tokens), room(backbone, len(prompt))):
        if any(passage.active[core.start : core.stop]):
            yield Window(index, prompt, span, core)


def _batches(windows: list[Window], size: int, pays_for_padding: bool) -> Iterator[list[Window]]:
    """Of windows of like lengths. A large batch gains a CPU little, so it gets less padding."""
    batch: list[Window] = []
    tokens = 0
    for window in sorted(windows, key=lambda window: window.size):
        padding = len(batch) * window.size - tokens
        if len(batch) == size or (pays_for_padding and padding > MOST_PADDING):
            yield batch
            batch, tokens = [], 0
        batch.append(window)
        tokens += window.size
    yield from [batch] * bool(batch)


def window_batches(
    backbone: Backbone, passages: Sequence[Passage], seed: int, batch_size: int
) -> Iterator[tuple[list[Window], State]]:
    """Every window that has an active position, in batches, with those positions editable."""
    windows = [w for i, passage in enumerate(passages) for w in _windows(backbone, i, passage)]
    for batch in _batches(
        windows, batch_size, backbone.device.type == "cpu" and not backbone.fixed_length
    ):
        pairs = [(passages[window.passage], window) for window in batch]
        frame = Frame.around(
            backbone,
            ids=[passage.id for passage, _ in pairs],
            prompts=[window.prompt for window in batch],
            lengths=[len(window.span) for window in batch],
            streams=Streams.of(seed, [(passage.key, w.span.start) for passage, w in pairs]),
        )
        frame = replace(frame, is_finished=backbone.sight == "blocks")
        tokens = pad([passage.tokens[w.span.start : w.span.stop] for passage, w in pairs], 0)
        active = pad([[p.active[i] and i in w.core for i in w.span] for p, w in pairs], False)
        tokens, active = tokens.to(backbone.device), active.to(backbone.device)
        yield batch, State.start(frame, tokens, torch.zeros_like(active), active, total=0)
