"""Which candidates gain their margin, in pseudo-log-likelihood.

A replacement gains log p(new | the rest) - log p(old | the rest). An insertion or a deletion has
nothing on one side, so there the two neighbours are scored as well.
"""

from collections.abc import Sequence

from redraft.editing.candidates import Candidate
from redraft.editing.judge import Judge, Term
from redraft.editing.sentences import items_of


def _terms(judge: Judge, candidate: Candidate, text: str, end: int) -> list[Term]:
    """What is scored of ``text``, in which the candidate's span reaches to ``end``."""
    sentence, start = candidate.sentence, candidate.start
    own = text[start:end]
    first, last = start + len(own) - len(own.lstrip(" ")), start + len(own.rstrip(" "))
    terms = judge.terms(sentence, text, first, last) if first < last else []
    if candidate.rule.kind in ("insert", "delete"):
        items = items_of(text)
        before, after = [s for s in items if s[1] <= start], [s for s in items if s[0] >= end]
        for span in before[-1:] + after[:1]:
            # A word's later tokens depend on its first, and hardly on its neighbour.
            terms += judge.terms(sentence, text, *span)[:1]
    return terms


def verified(judge: Judge, candidates: Sequence[Candidate], caution: float) -> list[Candidate]:
    """Those that gain over ``caution`` nats more than their margins, each with its ``gain``."""
    margins = {candidate: candidate.margin + caution for candidate in candidates}
    old = {c: _terms(judge, c, c.sentence.text, c.end) for c in candidates}
    judge.read(term for terms in old.values() for term in terms)
    for candidate, terms in old.items():
        candidate.gain = -sum(judge[term] for term in terms)
    # No term is above zero, so a candidate that has fallen below its margin needs no more of them.
    left = {c: _terms(judge, c, c.text, c.start + len(c.new)) for c in old if c.gain > margins[c]}
    while due := {candidate: terms.pop(0) for candidate, terms in left.items() if terms}:
        judge.read(due.values())
        for candidate, term in due.items():
            candidate.gain += judge[term]
            if candidate.gain <= margins[candidate]:
                del left[candidate]
    return list(left)
