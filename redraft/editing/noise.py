"""With nothing protected, tokens are swapped before words are edited.

A random token glues words together and cuts them apart, which no edit of one word undoes.
"""

from collections.abc import Iterator
from dataclasses import replace

from redraft.decoding.correct import Corrector
from redraft.decoding.correction import Correction, Work
from redraft.diff import word_diff
from redraft.editing.candidates import OUT_OF_PLACE, Candidate
from redraft.editing.judge import Judge
from redraft.editing.protection import Protection
from redraft.editing.sentences import Sentence
from redraft.editing.verification import gains
from redraft.markup import Structure
from redraft.records import Edit, Record

_SWAPPER = Corrector(steps=32, k=2, temperature=0.0, min_gain=2.0)
# More characters than the judge reads beside an edit.
_AROUND = 200


def _scored(work: Work, draft: Record, text: str, locked: bytearray) -> tuple[list[Edit], int]:
    """The words in which ``text`` differs from its draft, and the forwards spent to score them."""
    spans, start = {}, 0
    for old, *new in word_diff(draft.text, text):
        end, first = start + len(old), max(0, start - _AROUND)
        if new and not any(locked[start:end]):
            around = Sentence(
                draft.text[first : end + _AROUND], [], bytearray(), False, example=draft.id
            )
            spans[Candidate(around, start - first, end - first, new[0], OUT_OF_PLACE)] = start, end
        start = end
    scores = gains(Judge(work.backbone, work.batch_size), list(spans))
    edits = [
        Edit(span, candidate.old, candidate.new, "replace", round(score, 2))
        for (candidate, span), score in zip(spans.items(), scores, strict=True)
    ]
    return edits, sum(candidate.sentence.forwards for candidate in spans)


def swaps(
    work: Work, editor: Correction, protection: Protection
) -> Iterator[tuple[list[Edit], int]]:
    """Each draft's swaps as edits, and its forwards after them."""
    looks = {name: getattr(editor, name) for name in ("method", "groups", "error_rate")}
    swapped = replace(_SWAPPER, **looks).revise(work._replace(budgets=[_SWAPPER.steps]))
    for draft, record in zip(work.drafts, swapped[_SWAPPER.steps], strict=True):
        edits, forwards = _scored(
            work, draft, record.text, protection.locks(draft.text, Structure())
        )
        yield edits, record.forwards + forwards
