"""Corrected texts against what they should have become."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from redraft.metrics.base import Summed, ratio
from redraft.metrics.intervals import Array
from redraft.records import Record

# As in the Penn Treebank, and so in JFLEG: marks and the ends of contractions are tokens.
_TOKEN = re.compile(
    r"\w+(?=n['’]t\b)|n['’]t\b|['’](?:s|m|re|ve|ll|d)\b|\w+(?:[-/]\w+|[.,:]\d+)*|\.+|\S"
)
_ORDERS = range(1, 5)
References = Sequence[str | Sequence[str]]


def tokens_of(text: str) -> list[str]:
    """Its words and marks."""
    return _TOKEN.findall(text)


class AgainstReferences(Summed):
    """Takes texts, their drafts, and for each a reference or a list of them."""

    needs_references = True

    def row(
        self, text: list[str], draft: list[str], references: list[list[str]]
    ) -> Sequence[float]:
        """The statistics of one text, all as tokens."""
        raise NotImplementedError

    def statistics(
        self, texts: Sequence[str], drafts: Sequence[str], references: References
    ) -> Tensor:
        rows = []
        for text, draft, given in zip(texts, drafts, references, strict=True):
            right = list(map(tokens_of, [given] if isinstance(given, str) else given))
            rows.append(
                self.row(tokens_of(text), tokens_of(draft), right) if right else [0] * self.columns
            )
        return self.table(rows)

    def of_records(self, records: Sequence[Record]) -> Tensor:
        texts, drafts = [r.text for r in records], [r.draft for r in records]
        return self.statistics(texts, drafts, [record.references or () for record in records])


def _ngrams(tokens: list[str], n: int) -> Counter[tuple[str, ...]]:
    return Counter(tuple(tokens[at : at + n]) for at in range(len(tokens) - n + 1))


class Gleu(AgainstReferences):
    """BLEU, less the n-grams that a text kept of its draft and should not have, from 0 to 100.

    Napoles et al. (2016) draw one reference a text, 500 times. This averages over them all.

    Example:
        >>> Gleu()("He goes to school.", "He go to school.", "He goes to school.").item()
        100.0
    """

    name = "gleu"
    columns = 10
    higher_is_better = True

    def row(
        self, text: list[str], draft: list[str], references: list[list[str]]
    ) -> Sequence[float]:
        rows = []
        for reference in references:
            row = [len(text), len(reference)]
            for n in _ORDERS:
                own, right = _ngrams(text, n), _ngrams(reference, n)
                kept = own & _ngrams(draft, n)
                wrong = sum(count for ngram, count in kept.items() if ngram not in right)
                row += [max(0, (own & right).total() - wrong), own.total()]
            rows.append(row)
        return np.mean(rows, 0).tolist()

    @classmethod
    def values(cls, totals: Array) -> dict[str, Array]:
        brevity = np.exp(np.minimum(0, 1 - ratio(totals[..., 1], totals[..., 0])))
        precision = ratio(totals[..., 2::2], totals[..., 3::2]).prod(-1) ** (1 / len(_ORDERS))
        return {cls.name: 100 * brevity * precision}


def _changes(draft: list[str], text: list[str]) -> Counter[tuple[float, str]]:
    """Each place in a draft that changes, and what it gets. A gap is halfway between two words."""
    found: Counter[tuple[float, str]] = Counter()
    for change in Levenshtein.editops(draft, text, score_hint=64):
        at, new = change.src_pos, "" if change.tag == "delete" else text[change.dest_pos]
        if change.tag == "delete":  # Either of a doubled word may go.
            while draft[at + 1 : at + 2] == [draft[at]]:
                at += 1
        found[at - 0.5 * (change.tag == "insert"), new] += 1
    return found


class Errors(AgainstReferences):
    """Counts words: errors that were mended as in the reference, those missed, right ones damaged.

    Of several references, a text is held against the one that suits it best.
    """

    name = "errors"
    columns = 3
    compares = True

    def row(
        self, text: list[str], draft: list[str], references: list[list[str]]
    ) -> Sequence[float]:
        made, rows = _changes(draft, text), []
        for needed in (_changes(draft, reference) for reference in references):
            wrong = {place for place, _ in needed}
            damaged = sum(count for (place, _), count in made.items() if place not in wrong)
            rows.append(((made & needed).total(), (needed - made).total(), damaged))
        return max(rows, key=lambda row: (row[0] - row[2], -row[1]))

    @classmethod
    def values(cls, totals: Array) -> dict[str, Array]:
        names = "errors_mended", "errors_missed", "words_damaged"
        return {name: totals[..., column] for column, name in enumerate(names)}
