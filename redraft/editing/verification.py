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


def _new_terms(judge: Judge, candidate: Candidate) -> list[Term]:
    return _terms(judge, candidate, candidate.text, candidate.start + len(candidate.new))


def _old_costs(judge: Judge, candidates: Sequence[Candidate]) -> list[float]:
    """The nats of the text as it stands, which are the most that each could gain."""
    places = [(c.sentence, c.start, c.end, c.rule.kind) for c in candidates]
    distinct = dict(zip(places, candidates, strict=True))
    old = {place: _terms(judge, c, c.sentence.text, c.end) for place, c in distinct.items()}
    judge.read(term for terms in old.values() for term in terms)
    return [-sum(judge[term] for term in old[place]) for place in places]


def gains(judge: Judge, candidates: Sequence[Candidate]) -> list[float]:
    """What each would gain, in nats."""
    new = [_new_terms(judge, candidate) for candidate in candidates]
    judge.read(term for terms in new for term in terms)
    pairs = zip(_old_costs(judge, candidates), new, strict=True)
    return [cost + sum(judge[term] for term in terms) for cost, terms in pairs]


def verified(judge: Judge, candidates: Sequence[Candidate], caution: float) -> list[Candidate]:
    """Those that gain over ``caution`` nats more than their margins, each with its ``gain``."""
    margins = {candidate: candidate.margin + caution for candidate in candidates}
    for candidate, cost in zip(candidates, _old_costs(judge, candidates), strict=True):
        candidate.gain = cost
    # No term is above zero, so a candidate that has fallen below its margin needs no more of them.
    left = {c: _new_terms(judge, c) for c in candidates if c.gain > margins[c]}
    while due := {candidate: terms.pop(0) for candidate, terms in left.items() if terms}:
        judge.read(due.values())
        for candidate, term in due.items():
            candidate.gain += judge[term]
            if candidate.gain <= margins[candidate]:
                del left[candidate]
    return list(left)
