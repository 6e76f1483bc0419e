"""The kinds of text that the editor neither changes nor writes."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, get_args

from redraft.editing import lexicon
from redraft.markup import Span, Structure, lock

Kind = Literal["layout", "numbers", "names", "negations", "urls", "code", "latex", "markup"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_NUMBER_WORDS = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    "|(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
    "|(?:hundred|thousand|[mb]illion|trillion|dozen|quarter)s?|half|twice|double|triple"
    "|first|second|(?:third|fourth|fifth|sixth|seventh|eighth|ninth|tenth)s?"
)
_CONTRACTED = "(?:ca|wo|do|does|did|is|are|was|were|has|have|had|could|should|would|must|need|ai)n"


def _chunk_with(pattern: str) -> str:
    """Matches all between two spaces, if ``pattern`` is in it."""
    return rf"(?<!\S)(?=\S*?(?:{pattern}))\S+"


_PATTERNS: dict[Kind, re.Pattern[str]] = {
    # Any white space but a single blank between words.
    "layout": re.compile(r"\s{2,}|[^\S ]|\A | \Z"),
    # All around a digit, so that a date keeps its hyphens and a price its sign.
    "numbers": re.compile(_chunk_with(r"\d") + rf"|\b(?:{_NUMBER_WORDS})\b", re.IGNORECASE),
    # Such as iPhone and NASA. Other names are told by where they stand.
    "names": re.compile(r"\b(?=\w+?[A-Z])[\w'’]+|(?<!\w)[@#]\w+"),
    "negations": re.compile(
        rf"\b(?:no|not|never|none|nor|neither|nothing|nobody|nowhere|without|cannot|hardly"
        rf"|\w+n['’]t|{_CONTRACTED}t)\b",
        re.IGNORECASE,
    ),
    "urls": re.compile(_chunk_with(r"://|\w@\w|\w\.\w|\w/|/\w")),
    # Identifiers, calls, flags, operators, and letters that stand for something.
    "code": re.compile(
        _chunk_with(r"[^\W_]_+[^\W_]|\w[(\[]|\w[.:]+\w|[=+^~|&%{}]")
        + r"|(?<!\S)-+\w\S*|(?<![\w'’])[b-hj-z](?![\w'’])"
    ),
    "latex": re.compile(r"\\\S+|\$"),
    "markup": re.compile(r"\[[^\[\]\n]*\]|<[^<>\n]*>|&#?\w+;|:\w+:|[*_`#<>\[\]]"),
}
_END_TOKEN = r"<\|[^\s|]+\|>"
# Combining accents and invisible marks would cut a word into pieces that look misspelt.
_MARKED = re.compile(_chunk_with("[\u0300-\u036f\u00ad\u200b-\u200d\u2060]"))
# The digit in "wa1ked" or "0f" is a misread letter.
_MISREAD = re.compile(r"(?<!\S)(?:[A-Za-z]+[01]|0)[a-z]+(?=[.,;:!?]?(?!\S))")


class Protection:
    """Besides ``kinds``, it covers the user's words to ``keep`` and spelled-out ``end_tokens``."""

    def __init__(
        self, kinds: Collection[Kind], keep: Iterable[str] = (), end_tokens: Iterable[str] = ()
    ) -> None:
        self.kinds = kinds
        phrases = (r"\s+".join(map(re.escape, phrase.split())) for phrase in keep)
        self._kept = [re.compile(rf"(?<!\w){phrase}(?!\w)", re.IGNORECASE) for phrase in phrases]
        self._ends = re.compile("|".join([_END_TOKEN, *map(re.escape, end_tokens)]))

    def locks(self, text: str, found: Structure) -> bytearray:
        """For each character of a whole text, whether it is protected. ``names`` come later."""
        locked = bytearray(len(text))
        for span in self._spans(text, found):
            lock(locked, span)
        return locked

    def _spans(self, text: str, found: Structure) -> Iterator[Span]:
        misread = {m.span() for m in _MISREAD.finditer(text) if any(lexicon.misreadings(m[0]))}
        for kind in self.kinds:
            yield from getattr(found, kind, ())
            yield from (m.span() for m in _PATTERNS[kind].finditer(text) if m.span() not in misread)
        for pattern in (self._ends, _MARKED, *self._kept):
            yield from (match.span() for match in pattern.finditer(text))

    def names(self, sentence: str) -> Iterator[Span]:
        """A sentence's capitalised words. The first counts if it starts a longer name."""
        words = list(lexicon.WORD.finditer(sentence)) if "names" in self.kinds else []
        capitals = [w[0][0].isupper() and not re.match(r"I\b", w[0]) for w in words]
        if capitals[1:2] != [True] or words[1].start() != words[0].end() + 1:
            capitals[:1] = [False] * bool(words)
        return (word.span() for word, capital in zip(words, capitals, strict=True) if capital)

    def allows(self, old: str, new: str) -> bool:
        """Whether ``new`` adds nothing of a protected kind where it replaces ``old``."""
        if "negations" in self.kinds and lexicon.are_opposites(old, new):
            return False
        patterns = (self._ends, *(_PATTERNS[kind] for kind in self.kinds))
        return not any(pattern.search(new.removeprefix(" ")) for pattern in patterns)
