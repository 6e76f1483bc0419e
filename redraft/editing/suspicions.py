"""Candidates for the errors that the model suspects at first sight."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from rapidfuzz.distance import Postfix, Prefix

from redraft.backbones.codec import Codec
from redraft.editing import candidates as rules
from redraft.editing import lexicon
from redraft.editing.candidates import Candidate, Rule, deletion
from redraft.editing.protection import Kind
from redraft.editing.screening import Doubt
from redraft.editing.sentences import Sentence, items_of

# After a plain error in a sentence, a lead may be so many nats below its rule's suspicion.
CURIOSITY = 3.5
_MOST_INSERTIONS = 3


def _confusion(word: str, new: str) -> Rule | None:
    """The error, if any, by which someone who means ``new`` writes a ``word`` that exists too."""
    if lexicon.folded(new) in lexicon.sound_alikes(word):
        return rules.CONFUSED
    if new == word.capitalize() != word and not lexicon.is_small(word):
        return rules.NO_CAPITAL
    if new.lower() == word.lower() or new[:1].isupper() != word[0].isupper():
        return None
    if not (lexicon.WORD.fullmatch(new) and lexicon.is_word(new)):
        return None
    if lexicon.share_a_group(word, new):
        return rules.WRONG_SMALL_WORD
    if lexicon.share_a_stem(word, new):
        return rules.WRONG_FORM
    return rules.MISTYPED if lexicon.distance(word, new) <= 1 else None


def _at_word(sentence: Sentence, start: int, end: int, own: Sequence[Doubt]) -> Iterator[Candidate]:
    word, lead = sentence.text[start:end], max(doubt.lead for doubt in own)
    # A capital may mark a name, unless it is on one of the small words.
    if lexicon.WORD.fullmatch(word) and (word.islower() or lexicon.is_small(word)):
        for new, nats in (pair for doubt in own for pair in doubt.leads.items()):
            rule = _confusion(word, new) if nats > rules.CONFUSED.suspicion - CURIOSITY else None
            if rule is rules.NO_CAPITAL and start > 0:
                yield Candidate(sentence, start, end, new, rule, lead=nats)
            elif rule and rule is not rules.NO_CAPITAL:
                yield Candidate(sentence, start, end, lexicon.cased(new, word), rule, lead=nats)
    if word in (",", ";", ":"):
        yield from deletion(sentence, start, end, rules.EXTRA_MARK, lead)
    elif word in lexicon.SMALL_WORDS:
        yield from deletion(sentence, start, end, rules.EXTRA_SMALL_WORD, lead)
    elif word.islower() and lexicon.is_word(word):
        yield from deletion(sentence, start, end, rules.STRAY, lead)


def _at_gap(sentence: Sentence, at: int, left: Doubt, right: Doubt) -> Iterator[Candidate]:
    """Where a word is missing, the model would write it on either side of the gap."""
    missing = left.leads.keys() & right.leads.keys() & {",", *lexicon.SMALL_WORDS}
    leads = sorted(((left.leads[new] + right.leads[new]) / 2, new) for new in missing)
    for lead, new in [pair for pair in leads if pair[1] != ","][-_MOST_INSERTIONS:]:
        yield Candidate(sentence, at, at, f" {new}", rules.MISSING_WORD, lead=lead)
    # A comma would become part of a number, a link or code before it.
    if lexicon.WORD.fullmatch(sentence.text[:at].rpartition(" ")[2]):
        for lead in (lead for lead, new in leads if new == ","):
            yield Candidate(sentence, at, at, ",", rules.MISSING_COMMA, lead=lead)


def _out_of_place(
    codec: Codec, sentence: Sentence, doubt: Doubt, protected: Collection[Kind]
) -> Iterator[Candidate]:
    """A token's best rivals, as edits of the whole words that they change."""
    old, ids = sentence.text, codec.encode(sentence.text)
    for rival in doubt.rivals:
        new = codec.rewrite(old, ids, [*ids[: doubt.number], rival, *ids[doubt.number + 1 :]])
        head = old[: Prefix.similarity(old, new)]
        tail = old[len(old) - Postfix.similarity(old[len(head) :], new[len(head) :]) :]
        start, kept = len(re.sub(r"\w+\Z", "", head)), len(re.sub(r"\A\w+", "", tail))
        edit = Candidate(
            sentence,
            start,
            len(old) - kept,
            new[start : len(new) - kept],
            rules.OUT_OF_PLACE,
            lead=doubt.lead,
        )
        words = lexicon.WORD.findall(edit.old + " " + edit.new)
        # A capital may mark a name, and so may a word that is in no list.
        has_name = not all(word.islower() and lexicon.is_word(word) for word in words)
        if edit.old != edit.new and not ("names" in protected and has_name):
            yield edit


def suspicions(
    codec: Codec, sentence: Sentence, doubts: Sequence[Doubt], protected: Collection[Kind]
) -> list[Candidate]:
    """For wrong, missing and needless words, each with more than its rule's ``suspicion``."""
    items, found = items_of(sentence.text), list[Candidate]()
    tokens = [[d for d in doubts if start < d.span[1] and d.span[0] < end] for start, end in items]
    for span, own in zip(items, tokens, strict=True):
        found += _at_word(sentence, *span, own) if own and sentence.is_free(*span) else ()
    for (_, at), (left, right) in zip(items, pairwise(tokens), strict=False):
        if left and right and sentence.text[at] == " ":
            found += _at_gap(sentence, at, left[-1], right[0])
    for doubt in (doubt for doubt in doubts if doubt.lead > rules.OUT_OF_PLACE.suspicion):
        found += _out_of_place(codec, sentence, doubt, protected)
    curiosity = CURIOSITY if sentence.has_erred else 0.0
    return [
        candidate for candidate in found if candidate.lead + curiosity > candidate.rule.suspicion
    ]
