"""A possible edit, and how much likelier it has to make the text."""

from collections.abc import Iterator
from dataclasses import dataclass

from redraft.editing.sentences import Sentence

_MOST_TRUST = 6.0


@dataclass(eq=False)
class Rule:
    """A sort of error, and the ``kind`` of edit that mends it. All numbers are in nats.

    Attributes:
        alone: what the edit must gain. It stands for how seldom people make this error.
        in_company: the same in a sentence that has had a plain error.
        per_letter: is added for one letter that changes, and more than that for each further one.
        suspicion: the lead that it needs at first sight, to be verified at all.
        trust: the share of any further lead that counts as gain.
        is_plain: whether the error shows that its writer makes errors. A model also doubts text
            that is only unusual.
    """

    kind: str
    alone: float
    in_company: float
    per_letter: float = 0.0
    suspicion: float = 0.0
    trust: float = 0.0
    is_plain: bool = False


# Chosen with roberta-base, on the development sets of JFLEG and CWEB and on technical manuals.
MISSPELT = Rule("respell", 2, -1, per_letter=5, is_plain=True)
MISSPELT_RARE_WORD = Rule("respell", 5, 1, per_letter=5, is_plain=True)
MISSPELT_NAME = Rule("respell", 6, 4, per_letter=5, is_plain=True)
RUN_TOGETHER = Rule("split", 7, 4, is_plain=True)
MAYBE_A_COMPOUND = Rule("split", 16, 8)
BROKEN = Rule("join", 6, 4, is_plain=True)
CONFUSED = Rule("replace", 4, 2, suspicion=-12, trust=0.4, is_plain=True)
MISTYPED = Rule("replace", 10, 5, suspicion=-7, trust=0.2)
WRONG_FORM = Rule("replace", 6.5, 2.5, suspicion=-8)
WRONG_SMALL_WORD = Rule("replace", 6.5, 2.5, suspicion=-8)
OUT_OF_PLACE = Rule("replace", 18, 11, suspicion=1)
NO_FIRST_CAPITAL = Rule("capitalise", 1, 0, is_plain=True)
SMALL_I = Rule("capitalise", -2, -2, is_plain=True)
NO_CAPITAL = Rule("capitalise", 8, 4, suspicion=-7, trust=0.4)
MISSING_WORD = Rule("insert", 14, 8, suspicion=-11, trust=1)
MISSING_COMMA = Rule("insert", 10, 3, suspicion=-13)
DOUBLED = Rule("delete", -2, -2, is_plain=True)
MAYBE_MEANT_TWICE = Rule("delete", 12, 10)
# A shorter text has fewer terms, so it scores higher than it deserves.
EXTRA_SMALL_WORD = Rule("delete", 15, 8, suspicion=-8, trust=1)
EXTRA_MARK = Rule("delete", 15, 8, suspicion=-8, trust=1)
STRAY = Rule("delete", 22, 18, suspicion=1)


@dataclass(eq=False)
class Candidate:
    """``new`` for ``sentence.text[start:end]``.

    Attributes:
        letters: how many it changes, where its rule counts them.
        lead: the nats by which the model preferred it at first sight.
        gain: the nats by which it makes the text likelier, once that is verified.
    """

    sentence: Sentence
    start: int
    end: int
    new: str
    rule: Rule
    letters: float = 0.0
    lead: float = 0.0
    gain: float = 0.0

    @property
    def margin(self) -> float:
        """What it has to gain. No first sight outweighs a close look that finds it worse."""
        rule = self.rule
        least = rule.in_company if self.sentence.has_erred else rule.alone
        least += rule.per_letter * self.letters**1.5
        bonus = min(_MOST_TRUST, rule.trust * (self.lead - rule.suspicion))
        return max(least - bonus, min(least, 1.0))

    @property
    def is_free(self) -> bool:
        """Whether it touches nothing that is protected."""
        return self.sentence.is_free(self.start, self.end, is_double=self.rule is DOUBLED)

    @property
    def old(self) -> str:
        """What it replaces."""
        return self.sentence.text[self.start : self.end]

    @property
    def text(self) -> str:
        """The sentence with this edit."""
        return self.sentence.text[: self.start] + self.new + self.sentence.text[self.end :]


def deletion(
    sentence: Sentence, start: int, end: int, rule: Rule, lead: float = 0.0
) -> Iterator[Candidate]:
    """Of words or a mark, with a blank on either side, since the other may be a line break."""
    before, after = sentence.text[max(0, start - 1) : start], sentence.text[end : end + 1]
    spans = [(start - 1, end)] if before == " " and after in " ,;:.!?" else []
    if not sentence.text[start].isalnum():
        spans += [(start, end)] if before.strip() and after in " ,;:" else []
    elif after == " " and before in " ":
        spans.append((start, end + 1))
    found = (Candidate(sentence, *span, "", rule, lead=lead) for span in spans)
    yield from [candidate for candidate in found if candidate.is_free][:1]
