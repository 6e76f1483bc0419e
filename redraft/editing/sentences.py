"""A text as sentences that the model can read, each of which knows its place in the text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from redraft.editing import lexicon
from redraft.editing.protection import Protection
from redraft.markup import Span, lock, structure
from redraft.records import Edit

# In ``locked``: the second of "Ann Ann", which may go but not change.
_ECHO = 2
# A word, or one mark of punctuation.
_ITEM = re.compile(r"\w+(?:['’]\w+)*|[^\w\s]")
# The stop of "Dr." or "e.g." ends no sentence, or the name after it would pass for a first word.
_BOUNDARY = re.compile(
    r"""(?:(?<!\b[A-Za-z])(?<!\b[A-Z][a-z])(?<!\b[A-Z][a-z]{2})(?<!Prof)(?<!\bvs)\.|[!?])"""
    r"""["'”’)*_]* +(?![a-z ])"""
)
# A doubled word, or else a single one.
_SINGLE = re.compile(r"\b(?:(\w+) \1\b|(\w+))")
# A longer sentence is cut, so that the work on a text grows only with its length.
_AT_MOST = re.compile(r"\S.{0,599}(?<!\s)(?!\S)|\S{600}", re.DOTALL)


def items_of(text: str) -> list[Span]:
    """The spans of a text's words and its marks of punctuation."""
    return [match.span() for match in _ITEM.finditer(text)]


@dataclass(eq=False)
class Sentence:
    """One sentence as it stands, with a blank for each line break that only wraps it.

    Attributes:
        places: where in the whole text each character stands.
        locked: for each character, whether it is protected or was written by an edit.
        opens: whether a sentence begins here for certain, and none is carried on.
        is_label: whether it is a heading or a cell of a table, which need not be a sentence.
        has_erred: whether a plain error was found in it.
        prompt: the ids that the model reads before it.
        forwards: the sequences that the model has read for it.
    """

    text: str
    places: list[int]
    locked: bytearray
    opens: bool
    is_label: bool = False
    has_erred: bool = False
    example: str = ""
    prompt: tuple[int, ...] = ()
    edits: list[Edit] = field(default_factory=list)
    forwards: int = 0

    @property
    def prose(self) -> str:
        """With blanks for what is locked. Code and formulas say nothing of its language."""
        return "".join(" " if mark else c for c, mark in zip(self.text, self.locked, strict=True))

    def is_free(self, start: int, end: int, is_double: bool = False) -> bool:
        """Whether a span may be replaced. An empty one must not lie inside a protected text."""
        if start < end:
            is_intact = self.places[end - 1] - self.places[start] == end - 1 - start
            return is_intact and set(self.locked[start:end]) <= {0, _ECHO * is_double}
        is_taken = any(edit.span == (self.places[start],) * 2 for edit in self.edits)
        before, after = self.text[:start].rstrip(), self.text[start:].lstrip()
        sides = len(before) - 1, len(self.text) - len(after)
        return not is_taken and not all(self.locked[at] for at in sides if 0 <= at < len(self.text))

    def apply(self, start: int, end: int, new: str, kind: str, score: float) -> None:
        """Replace a span. What an edit writes stays, so that editing comes to an end."""
        span = self.places[start], self.places[start] + end - start
        self.edits.append(Edit(span, self.text[start:end], new, kind, round(score, 2)))
        self.text = self.text[:start] + new + self.text[end:]
        self.locked[start:end] = b"\1" * len(new)
        self.places[start:end] = [span[0]] * len(new)


def _unwrapped(text: str, run: list[Span], locked: bytearray) -> tuple[str, list[int]]:
    """A run's lines as one, and its characters' places."""
    for (_, end), (begin, _) in pairwise(run):
        lock(locked, (end, begin))
    line = " ".join(text[begin:end] for begin, end in run)
    return line, [at for begin, end in run for at in range(begin, end + 1)]


def _lock_names(sentence: Sentence, protection: Protection, single: set[str]) -> None:
    """Bora Bora is one name. A double is an echo if the text also has it ``single``."""
    for begin, end in protection.names(sentence.text):
        name = sentence.text[begin:end]
        is_double = sentence.text.endswith(f"{name} ", 0, begin) and sentence.is_free(begin, end)
        # Or if it only has its capital from the first word of the sentence.
        is_first = begin == len(name) + 1 and lexicon.is_common(name)
        mark = _ECHO if is_double and (name in single or is_first) else 1
        sentence.locked[begin:end] = bytes([mark]) * (end - begin)


def sentences_of(
    text: str, protection: Protection, given: Iterable[Span] = (), opens: bool = True
) -> Iterator[Sentence]:
    """The sentences that have anything to edit. ``given`` spans are protected too."""
    found = structure(text)
    locked = protection.locks(text, found)
    for span in given:
        lock(locked, span)
    single = {word for _, word in _SINGLE.findall(text)}
    for run in found.runs if "layout" in protection.kinds else [[(0, len(text))]]:
        line, places = _unwrapped(text, run, locked)
        cuts = [0, *(match.end() for match in _BOUNDARY.finditer(line)), len(line)]
        for part in (
            m for begin, end in pairwise(cuts) for m in _AT_MOST.finditer(line, begin, end)
        ):
            own = places[slice(*part.span())]
            sentence = Sentence(part[0], own, bytearray(locked[at] for at in own), opens)
            sentence.is_label = run[0] in found.labels
            _lock_names(sentence, protection, single)
            opens = part[0].endswith((".", "!", "?"))
            if not all(sentence.locked):
                yield sentence


def edited(text: str, edits: Iterable[Edit]) -> str:
    """``text`` with ``edits``, which are in its order."""
    pieces, done = [], 0
    for edit in edits:
        pieces += [text[done : edit.span[0]], edit.new]
        done = edit.span[1]
    return "".join([*pieces, text[done:]])
