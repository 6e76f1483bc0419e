"""Metrics of token ids, which need no model."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from redraft.backbones import Backbone
from redraft.metrics.base import Summed, ratio
from redraft.metrics.intervals import Array
from redraft.records import Record

Texts = Sequence[Sequence[Hashable]] | Tensor
NGRAM = 4


def _rows(texts: Texts) -> Sequence[Sequence[Hashable]]:
    if isinstance(texts, Tensor):
        return texts.tolist()
    return [text.split() if isinstance(text, str) else text for text in texts]


def repeats(tokens: Sequence[Hashable], n: int = NGRAM) -> tuple[int, int]:
    """How many of a text's n-grams have occurred in it before, and how many it has."""
    ngrams = [tuple(tokens[i : i + n]) for i in range(len(tokens) - n + 1)]
    return len(ngrams) - len(set(ngrams)), len(ngrams)


class TokenMetric(Summed):
    """Takes rows of ids without padding, or strings, whose words then count as tokens."""

    needs_backbone = True

    def __init__(self, backbone: Backbone | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.codec = backbone and backbone.codec

    def content(self, window: list[int] | None) -> list[int]:
        """The ids of a window's text."""
        return window[self.codec.content(window)] if window and self.codec else window or []

    def of_records(self, records: Sequence[Record]) -> Tensor:
        texts = [self.content(record.tokens) for record in records]
        drafts = [self.content(record.draft_tokens) for record in records]
        return self.statistics(texts, drafts) if self.compares else self.statistics(texts)


class Entropy(TokenMetric):
    """The mean over texts of -sum f ln f, where f is a token's frequency within its text."""

    name = "entropy"

    def statistics(self, texts: Texts) -> Tensor:
        def entropy(tokens: Sequence[Hashable]) -> float:
            return sum(
                n / len(tokens) * math.log(len(tokens) / n) for n in Counter(tokens).values()
            )

        return self.table([(entropy(tokens), len(tokens) > 0) for tokens in _rows(texts)])


class Repetition(TokenMetric):
    """The share of 4-grams that repeat an earlier one of the same text."""

    name = "repetition"
    higher_is_better = False

    def statistics(self, texts: Texts) -> Tensor:
        return self.table([repeats(tokens) for tokens in _rows(texts)])


class ChangedTokens(TokenMetric):
    """How many tokens differ from the draft's: the mean per text, and the share of all.

    Where words were inserted or deleted, it is the fewest tokens to replace, add or remove.
    """

    name = "changed_tokens"
    columns = 3
    compares = True

    def statistics(self, texts: Texts, drafts: Texts, in_place: bool = True) -> Tensor:
        """``in_place`` compares texts of their drafts' lengths position by position."""

        def changed(text: Sequence[Hashable], draft: Sequence[Hashable]) -> int:
            if in_place and len(text) == len(draft):
                return sum(new != old for new, old in zip(text, draft, strict=True))
            return Levenshtein.distance(text, draft, score_hint=64)

        pairs = zip(_rows(texts), _rows(drafts), strict=True)
        return self.table([(changed(text, draft), 1, len(draft)) for text, draft in pairs])

    def of_records(self, records: Sequence[Record]) -> Tensor:
        return torch.cat(
            [
                self.statistics(
                    [self.content(r.tokens)], [self.content(r.draft_tokens)], not r.edits
                )
                for r in records
            ]
        )

    @classmethod
    def values(cls, totals: Array) -> dict[str, Array]:
        return {**super().values(totals), "changed_share": ratio(totals[..., 0], totals[..., 2])}
