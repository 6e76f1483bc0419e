"""From given texts with gaps to the ids of a window, and from a finished window to its text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from redraft.backbones.codec import Codec
from redraft.decoding.state import State
from redraft.records import Infill, Record
from redraft.tasks.example import Example


def gap_count(infill: Infill, length: int) -> int:
    """The tokens to generate, where an open gap has ``length``."""
    return sum(piece or length for piece in infill if not isinstance(piece, str))


def longest_gap(examples: Sequence[Example], length: int) -> int:
    """The most tokens that any of the examples has to generate."""
    return max(gap_count(example.infill or [None], length) for example in examples)


def sized(infill: Infill, length: int) -> Infill:
    """With ``length`` for an open gap."""
    return [length if piece is None else piece for piece in infill]


def _spans(codec: Codec, infill: Infill) -> Iterator[list[int]]:
    for piece, following in pairwise([*infill, ""]):
        if not isinstance(piece, str):
            yield [codec.mask_id] * (piece or 0)
        else:  # Most tokenizers put a space into the token after it, which is the gap's.
            yield codec.encode(piece if isinstance(following, str) else piece.removesuffix(" "))


def window_of(codec: Codec, infill: Infill) -> list[int]:
    """The ids of ``sized`` pieces, with masks in the gaps."""
    return [id_ for span in _spans(codec, infill) for id_ in span]


def given_positions(codec: Codec, infill: Infill | None) -> set[int]:
    """Where a window's tokens were given."""
    return {at for at, id_ in enumerate(window_of(codec, infill or [])) if id_ != codec.mask_id}


def _pieces(codec: Codec, infill: Infill, tokens: Sequence[int]) -> list[str]:
    """The text of each given piece and each gap."""
    texts, begin = list[str](), 0
    for piece, span in zip(infill, _spans(codec, infill), strict=True):
        if not isinstance(piece, str):
            piece = codec.continuation(tokens, begin, begin + len(span))
            piece = piece.removeprefix(" ") if "".join(texts).endswith(" ") else piece
        texts.append(piece)
        begin += len(span)
    return texts


def text_of(codec: Codec, infill: Infill | None, tokens: Sequence[int]) -> str:
    """The whole text of a finished window. What was given comes back byte for byte."""
    return "".join(_pieces(codec, infill, tokens)) if infill else codec.text(tokens)


def given_spans(codec: Codec, infill: Infill, tokens: Sequence[int]) -> list[tuple[int, int]]:
    """The characters of that text that were given."""
    spans = pairwise(accumulate(map(len, _pieces(codec, infill, tokens)), initial=0))
    return [span for span, piece in zip(spans, infill, strict=True) if isinstance(piece, str)]


def records_of(
    codec: Codec, examples: Sequence[Example], state: State, length: int
) -> list[Record]:
    """The records of a finished state, one example a row. ``length`` is that of an open gap."""
    parts = (state.tokens, state.revealed_at, state.frame.length, state.forwards)
    records = []
    for example, tokens, steps, size, forwards in zip(
        examples, *(p.tolist() for p in parts), strict=True
    ):
        infill = example.infill and sized(example.infill, length)
        size = size if infill else length
        record = example.record(
            text_of(codec, infill, tokens[:size]), tokens[:size], forwards=forwards
        )
        records.append(replace(record, revealed_at=steps[:size], infill=infill))
    return records
