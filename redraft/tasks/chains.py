"""Chains of operations modulo 10, and the worked answers that the bundled backbone learns from.

The answers vary as real ones do. Every step has two spellings, and most answers skip their last
steps, so the end of the text is often likelier than any one way of going on.
"""

import random
import zlib
from dataclasses import dataclass

OPERATIONS = (
    *(("+", n) for n in range(1, 10)),
    *(("-", n) for n in range(1, 10)),
    *(("*", n) for n in (2, 3, 5, 7, 9)),
)
SPOKEN = {"+": "plus", "-": "minus", "*": "times"}
CAREFUL = ("Carefully:", "Stepwise:")
HASTY = ("Quickly:", "Briefly:", "Roughly:", "Simply:")
CONCLUSIONS = ("so", "answer")
WORKED_SHARE = 0.4
LENGTHS = range(6, 10)
# An operation with its operand, or a result, is one token however it is spelled.
TOKEN_PATTERN = r"(?:plus|minus|times|is) \d\b|\S+"


@dataclass(frozen=True)
class Chain:
    """A digit, and the operations to apply to it from left to right."""

    start: int
    operations: tuple[tuple[str, int], ...]

    @property
    def question(self) -> str:
        return " ".join([str(self.start), *(f"{sign}{n}" for sign, n in self.operations), "?"])

    @property
    def held_out(self) -> bool:
        """One problem in ten is for testing, by a hash of its text: no seed can mix the splits."""
        return zlib.crc32(self.question.encode()) % 10 == 0

    def values(self) -> list[int]:
        """The running result after each operation."""
        value, values = self.start, []
        for sign, n in self.operations:
            value = {"+": value + n, "-": value - n, "*": value * n}[sign] % 10
            values.append(value)
        return values

    def worked_answer(self, rng: random.Random) -> str:
        """A right answer in a random wording, with all of its steps or only the first few."""
        values, careful = self.values(), rng.random() < WORKED_SHARE
        shown = len(values) if careful else rng.randrange(len(values))
        words = [rng.choice(CAREFUL if careful else HASTY)]
        for (sign, n), value in zip(self.operations[:shown], values, strict=False):
            words.append(rng.choice((f"{sign}{n}", f"{SPOKEN[sign]} {n}")))
            words.append(rng.choice((f"={value}", f"is {value}")))
        return " ".join([*words, rng.choice(CONCLUSIONS), str(values[-1])])


def random_chain(rng: random.Random, *, held_out: bool, lengths: range = LENGTHS) -> Chain:
    """Draw a problem from one side of the split."""
    while True:
        chain = Chain(rng.randrange(10), tuple(rng.choices(OPERATIONS, k=rng.choice(lengths))))
        if chain.held_out == held_out:
            return chain


def words() -> list[str]:
    """Every token that a question or an answer can hold."""
    results = [f"{prefix}{digit}" for prefix in ("", "=", "is ") for digit in range(10)]
    symbols = [f"{sign}{n}" for sign, n in OPERATIONS]
    spoken = [f"{SPOKEN[sign]} {n}" for sign, n in OPERATIONS]
    return [*results, *symbols, *spoken, *CAREFUL, *HASTY, *CONCLUSIONS, "?"]
