"""From a draft to the sentences that can be edited, and from those to its record."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from redraft.backbones import Backbone
from redraft.backbones.codec import Codec
from redraft.decoding.infill import given_spans
from redraft.editing import lexicon
from redraft.editing.protection import Protection
from redraft.editing.sentences import Sentence, edited, sentences_of
from redraft.editing.splicing import spliced
from redraft.markup import Span
from redraft.records import Edit, Record
from redraft.tasks.example import Example


class Draft:
    """One example's text while it is edited.

    Attributes:
        swaps: edits that were made before it was cut into ``sentences``.
        forwards: those spent until then.
    """

    def __init__(self, example: Example, draft: Record) -> None:
        self.example, self.draft, self.forwards = example, draft, draft.forwards
        self.swaps: list[Edit] = []
        self.sentences: list[Sentence] = []

    def cut(self, backbone: Backbone, protection: Protection) -> list[Sentence]:
        """Find the ``sentences`` that the model can judge."""
        codec, draft, tokens = backbone.codec, self.draft, self.draft.tokens or []
        if codec.mostly_unknown(tokens):
            return []
        text, undo = edited(draft.text, self.swaps), _undoing(self.swaps)
        given = _moved(given_spans(codec, draft.infill, tokens) if draft.infill else [], self.swaps)
        opens = not (draft.prompt or draft.prefill)
        found = list(sentences_of(text, protection, [*given, *(edit.span for edit in undo)], opens))
        if not lexicon.is_english(" ".join(sentence.prose for sentence in found)):
            return []
        self.sentences = [sentence for sentence in found if lexicon.is_english(sentence.prose)]
        no_prompt = tuple(codec.prompt(""))
        for sentence in self.sentences:
            sentence.example, sentence.prompt = draft.id, no_prompt
        # A model of fixed length reads the prompt at no cost, and the bundled one needs it.
        for first in self.sentences[:1] if backbone.fixed_length else ():
            if not text[: first.places[0]].strip():
                first.prompt = tuple(
                    codec.prompt(draft.messages or draft.prompt, draft.prefill or "")
                )
        return self.sentences

    def record(self, codec: Codec, applies: bool) -> Record:
        """With the edits so far."""
        draft, later = self.draft, [edit for sentence in self.sentences for edit in sentence.edits]
        spans = _moved([edit.span for edit in later], _undoing(self.swaps))
        later = [replace(edit, span=span) for edit, span in zip(later, spans, strict=True)]
        edits = sorted([*self.swaps, *later], key=lambda edit: edit.span)
        forwards = self.forwards + sum(sentence.forwards for sentence in self.sentences)
        record = replace(draft, edits=edits, forwards=forwards)
        if applies and edits:
            record.text = edited(draft.text, edits)
            if self.example.draft is None:
                record.tokens = spliced(codec, draft.tokens or [], record.text)
            else:
                record.tokens = codec.encode(record.text)
        return record


def _growth(edits: Sequence[Edit]) -> list[int]:
    """By how much a text has grown before each of its edits, and after the last."""
    return [0, *accumulate(len(edit.new) - len(edit.old) for edit in edits)]


def _moved(spans: Sequence[Span], edits: Sequence[Edit]) -> list[Span]:
    """Where spans lie after ``edits`` beside them."""
    growth, ends = _growth(edits), [edit.span[1] for edit in edits]
    shifts = (growth[bisect_right(ends, begin)] for begin, _ in spans)
    return [(begin + by, end + by) for (begin, end), by in zip(spans, shifts, strict=True)]


def _undoing(edits: Sequence[Edit]) -> list[Edit]:
    """The edits that take these back."""
    starts = (edit.span[0] + grown for edit, grown in zip(edits, _growth(edits), strict=False))
    return [
        replace(edit, span=(start, start + len(edit.new)), old=edit.new, new=edit.old)
        for edit, start in zip(edits, starts, strict=True)
    ]
