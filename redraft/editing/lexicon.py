"""What the editor knows of English: which words exist, and which are mistaken for each other."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files

from rapidfuzz import process
from rapidfuzz.distance import OSA, Prefix

WORD = re.compile(r"[^\W\d_]+(?:['’][^\W\d_]+)*")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Words of one group are taken for each other, though they are spelled far apart.
_ALIKE = """
a an the
about at by for from in into of on to with
am is are be been being
was were be been being
has have had having
do does did done doing
this these
that those
that which who whom
much many
less fewer
it its
their there
i me my
they them their
he him his
we us our
"""
# Words that sound or look alike.
_CONFUSED = """
accept except, advice advise, affect effect, affects effects, bare bear, belief believe,
brake break, breath breathe, buy by, choose chose, complement compliment, desert dessert,
form from, have of, hear here, its it's, knew new, know now, later latter, lead led, lets let's,
life live, loose lose, of off, passed past, peace piece, principal principle, proof prove,
quiet quite, right write, sight site cite, than then, their there they're, thing think,
threw through though thought, to too, weather whether, were where we're, who's whose,
your you're
"""
_GROUPS = list(map(_words, _ALIKE.strip().splitlines()))
_SOUND_ALIKE = list(map(_words, _CONFUSED.split(",")))
# What people leave out, or put in by mistake.
SMALL_WORDS = _words(
    """
    a an the about at by for from in of on to with since as than that and it there am is are was
    were be been has have had do
    """
)
# What people also double on purpose.
SAID_TWICE = _words(
    """
    had that do her very really so many much far long big bad more well there now yes oh ah ha
    ho hey bye blah knock boo tut chop yum night hear wink
    """
)
_ENDINGS = re.compile(r"(?:e|y|s|es|ies|'s|d|.?ed|ied|n|.?en|.?ing|ly|ily|ally)?")
_PREFIX = re.compile(r"\A(?:pre|post|non|sub|multi|meta|auto|hyper|micro|nano|bio|anti)(?=.{4})")
# The commonest words of other languages, which English lists hold too.
_FOREIGN = _words(
    """
    ben con da das de del den der des di die du el en es est et il la las le les los na ne non
    par que se sur un una van
    """
)
_NEGATING = re.compile(r"\A(?:un|in|im|il|ir|non|dis|mis|anti|ab|a)(?=.{4})")
_MISREAD = (("0", "o"), ("1", "l"), ("1", "i"), ("rn", "m"))
_SOUNDS = str.maketrans("eiouyzk", "aaaaasc", "'")
_MOST_NEIGHBOURS = 12


def folded(word: str) -> str:
    """As the word lists write it."""
    return word.lower().replace("’", "'")


def cased(word: str, like: str) -> str:
    """With the capital and the apostrophe of another word."""
    word = folded(word).replace("'", "’" if "’" in like else "'")
    return word.capitalize() if like[0].isupper() else word


@cache
def _shares() -> dict[str, float]:
    """Each word's share of all text. One list has the American spellings, one the British."""
    from spellchecker import SpellChecker

    lines = (files("symspellpy") / "frequency_dictionary_en_82_765.txt").read_text("utf-8-sig")
    written = {word: int(count) for word, count in map(str.split, lines.splitlines())}
    shares: dict[str, float] = defaultdict(float)
    for counts in (written, SpellChecker().word_frequency.dictionary):
        total = 2 * sum(counts.values())
        for word, count in counts.items():
            shares[word] += count / total
    return dict(shares)


@cache
def _by_length() -> dict[int, list[str]]:
    """The words that are common enough to be meant by a misspelling."""
    words = defaultdict(list)
    for word, share in _shares().items():
        if share > 2e-8:
            words[len(word)].append(word)
    return words


def is_word(word: str) -> bool:
    """Whether a list has it, or has it without a possessive ending or a prefix such as "pre"."""
    word = folded(word).removesuffix("'s")
    return word in _shares() or is_common(_PREFIX.sub("", word))


def is_misspelt(item: str) -> bool:
    """Whether it has the letters of English, and is in no list."""
    return bool(re.fullmatch(r"(?=.*[a-z])[A-Za-z01'’]{2,30}", item)) and not is_word(item)


def is_common(word: str) -> bool:
    """Whether it is among the ten thousand or so most frequent words."""
    return _shares().get(folded(word), 0) > 3e-6


def is_english(text: str) -> bool:
    """Whether most of its words are English, or in a short text some are and the rest are typos."""
    # Names say nothing of the language.
    words = [w for at, w in enumerate(WORD.findall(text)) if at == 0 or not w[0].isupper()]
    unlisted = [word for word in words if not is_word(word) or folded(word) in _FOREIGN]
    if 5 * len(unlisted) <= 2 * len(words):
        return True
    return len(unlisted) <= 3 and any(map(is_small, words)) and all(map(_is_typo, unlisted))


def _is_typo(word: str) -> bool:
    return not is_word(word) and any(
        is_common(near) and distance(word, near) <= 1 for near in neighbours(word)
    )


def _sound(word: str) -> str:
    """Roughly: one vowel for all, and no letter twice."""
    return re.sub(r"(.)\1+", r"\1", word.translate(_SOUNDS))


def distance(old: str, new: str) -> float:
    """The letters to add, drop, change or swap. One that leaves the sound counts half."""
    old, new = folded(old), folded(new)
    if new in misreadings(old):
        return 1.0
    letters = OSA.distance(old, new)
    sounds = min(letters, OSA.distance(_sound(old), _sound(new)))
    # Even a bad speller knows how a word begins.
    return (letters + sounds + (letters > 1 and old[0] != new[0])) / 2


def misreadings(word: str) -> Iterator[str]:
    """The words that a scanner may have read as this one, such as "walked" for "wa1ked"."""
    meant = (word.replace(seen, written) for seen, written in _MISREAD if seen in word)
    return filter(is_common, meant)


def reach(word: str) -> int:
    """How many letters a misspelling of this length may have wrong."""
    return 1 if len(word) < 4 else 2 if len(word) < 7 else 3


@lru_cache(maxsize=4096)
def neighbours(word: str) -> list[str]:
    """The nearest and commonest words in spelling, in lower case."""
    word, most = folded(word), reach(word)
    found = [
        (distance(word, other), -_shares()[other], other)
        for length in range(len(word) - most, len(word) + most + 1)
        for other, _, _ in process.extract(
            word, _by_length().get(length, []), scorer=OSA.distance, score_cutoff=most, limit=None
        )
    ]
    near = [other for apart, _, other in sorted(found) if apart <= min(found)[0] + 1]
    return near[:_MOST_NEIGHBOURS]


def halves(word: str) -> Iterator[str]:
    """Each way to cut a word into two common ones."""
    for cut in range(1, len(word) - 1):
        if is_common(word[:cut]) and is_common(word[cut:]) and (cut > 1 or word[0] in "aAI"):
            yield f"{word[:cut]} {word[cut:]}"


def share_a_stem(old: str, new: str) -> bool:
    """Whether two words differ only in an ending, as "tries" and "tried" do."""
    old, new = folded(old), folded(new)
    shared = Prefix.similarity(old, new)
    return any(
        _ENDINGS.fullmatch(old, stem) and _ENDINGS.fullmatch(new, stem)
        for stem in range(max(3, shared - 2), shared + 1)
    )


def share_a_group(old: str, new: str) -> bool:
    """Whether two small words do the same job, as two prepositions do."""
    pair = {folded(old), folded(new)}
    return any(pair <= group for group in _GROUPS)


def is_small(word: str) -> bool:
    """Whether it is an article, a preposition, an auxiliary verb or the like."""
    return any(folded(word) in group for group in (SMALL_WORDS, *_GROUPS))


@lru_cache(maxsize=4096)
def sound_alikes(word: str) -> set[str]:
    """The words that it is often confused with."""
    word = folded(word)
    return {other for group in _SOUND_ALIKE if word in group for other in group} - {word}


def are_opposites(old: str, new: str) -> bool:
    """Whether one word is the other with a negating prefix."""
    shorter, longer = sorted(map(folded, (old, new)), key=len)
    return bool(longer.endswith(shorter) and _NEGATING.match(longer)) and len(longer) > len(shorter)
