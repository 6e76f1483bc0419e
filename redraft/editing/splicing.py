"""Carry edits of a generated text over to the ids that the model wrote."""

from collections.abc import Sequence
from itertools import pairwise

from rapidfuzz.distance import Levenshtein

from redraft.backbones.codec import Codec


def _words(codec: Codec, ids: Sequence[int]) -> tuple[list[str], list[Sequence[int]]]:
    """The text and the ids from each white space to the next."""
    starts = [at for at in range(1, len(ids)) if codec.continuation(ids, at, at + 1)[:1].isspace()]
    spans = list(pairwise([0, *starts, len(ids)]))
    return [codec.continuation(ids, *span) for span in spans], [ids[slice(*s)] for s in spans]


def spliced(codec: Codec, window: list[int], text: str) -> list[int]:
    """``window`` with ``text`` in it. A word that is still there keeps its ids.

    A model may spell a word in other tokens than its tokenizer would. The end tokens after the
    text take up a change in its length, as far as they can.
    """
    content = codec.content(window)
    (old, written), (new, words) = _words(codec, window[content]), _words(codec, codec.encode(text))
    for same in Levenshtein.opcodes(old, new).as_matching_blocks():
        words[same.b : same.b + same.size] = written[same.a : same.a + same.size]
    ids = [*window[: content.start], *(id_ for word in words for id_ in word)]
    ends = window[content.stop :]
    return ids + (ends + ends[-1:] * len(window))[: max(1, len(window) - len(ids))]
