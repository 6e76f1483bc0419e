"""Candidates for the errors that show without a model."""

import re
from collections.abc import Iterator

from redraft.editing import candidates as rules
from redraft.editing import lexicon
from redraft.editing.candidates import Candidate, deletion
from redraft.editing.sentences import Sentence, items_of

_WORD = lexicon.WORD.pattern
_BEGINS, _ENDS = r"(?<![\w'’-])", r"(?![\w'’-])"
_DOUBLED = re.compile(
    rf"{_BEGINS}((?:{_WORD} ){{0,2}}?{_WORD}) \1{_ENDS}|([,;:]) ?\2|(?<=\w)(\.)\.(?!\S)",
    re.IGNORECASE,
)
_IN_TWO = re.compile(rf"{_BEGINS}(?=(([^\W\d_]+)-? ([^\W\d_]+)){_ENDS})")
_NO_SPACE = re.compile(r"(?<!\S)([^\W\d_]{2,}[,;])([^\W\d_]{2,})")
# A line with no full stop, such as an item of a list, may well begin in lower case.
_LOWER_CASE = re.compile(rf"(?:\A|(?<=\w{{4}}[.!?] ))(?=.*[.!?])[a-z]+(?:['’][a-z]+)?{_ENDS}")
# Not the i of "let i be" or "for i in".
_SMALL_I = re.compile(
    r"(?<!\S)i(?:['’](?:m|d|ve|ll))?(?= [a-z])(?! (?:be|is|in|to|of|from|and|or|the)\b)"
)


def _respellings(sentence: Sentence, start: int, end: int) -> Iterator[Candidate]:
    word = sentence.text[start:end]
    may_be_a_name = word[0].isupper()
    others = [*lexicon.misreadings(word.lower())]
    others += () if re.search(r"\d", word) else lexicon.neighbours(word)
    opens = start == 0 and sentence.opens and sentence.text.endswith((".", "!", "?"))
    for other in dict.fromkeys(others):
        if not may_be_a_name or lexicon.is_common(other):
            new = lexicon.cased(other, word.capitalize() if opens else word)
            rule = rules.MISSPELT if lexicon.is_common(other) else rules.MISSPELT_RARE_WORD
            rule = rules.MISSPELT_NAME if may_be_a_name else rule
            yield Candidate(sentence, start, end, new, rule, lexicon.distance(word, other))
    for halves in () if may_be_a_name else lexicon.halves(word):
        is_plain = any(map(lexicon.is_small, halves.split()))
        yield Candidate(
            sentence, start, end, halves, rules.RUN_TOGETHER if is_plain else rules.MAYBE_A_COMPOUND
        )


def slips(sentence: Sentence) -> Iterator[Candidate]:
    """For misspelt, doubled and broken words, and for missing spaces and capitals."""
    text = sentence.text
    for start, end in items_of(text):
        if lexicon.is_misspelt(text[start:end]) and sentence.is_free(start, end):
            yield from _respellings(sentence, start, end)
    for match in _DOUBLED.finditer(text):
        size = len(once := match[1] or match[2] or match[3])
        copies = [(match.end() - size, match.end()), *[match.span(1)] * once[0].islower()]
        rule = rules.MAYBE_MEANT_TWICE if once.lower() in lexicon.SAID_TWICE else rules.DOUBLED
        yield from [c for span in copies for c in deletion(sentence, *span, rule)][:1]
    for match in _IN_TWO.finditer(text):
        if lexicon.is_common(match[2] + match[3]):
            yield Candidate(sentence, *match.span(1), match[2] + match[3], rules.BROKEN)
    for match in _NO_SPACE.finditer(text):
        yield Candidate(sentence, *match.span(), f"{match[1]} {match[2]}", rules.RUN_TOGETHER)
    for match in _LOWER_CASE.finditer(text):
        if lexicon.is_word(match[0]) and (sentence.opens or match.start()):
            yield Candidate(sentence, *match.span(), match[0].capitalize(), rules.NO_FIRST_CAPITAL)
    for match in _SMALL_I.finditer(text):
        yield Candidate(sentence, *match.span(), match[0].capitalize(), rules.SMALL_I)
