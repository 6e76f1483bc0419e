"""The backbone as a judge of words: their log-probabilities, each given all around it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.reader import Positions, Reader
from redraft.decoding.review import ALMOST_CLEAN
from redraft.decoding.windows import Passage, window_batches
from redraft.editing.sentences import Sentence

# The words that it reads on each side. A model of fixed length reads all, since that costs no more.
CONTEXT = 9


class Blank(NamedTuple):
    """A stretch of a sentence as ids, of which some are masks. The first is ``at`` this index."""

    sentence: Sentence
    ids: tuple[int, ...]
    at: int


class Term(NamedTuple):
    """One token in one blank."""

    blank: Blank
    token: int


class Judge:
    """Reads many blanks at once, and no blank twice."""

    def __init__(self, backbone: Backbone, batch_size: int) -> None:
        self.backbone, self.batch_size = backbone, batch_size
        self._scores: dict[Sentence, dict[Term, float]] = defaultdict(dict)
        self._states: dict[Blank, Tensor] = {}

    def _around(self, text: str, start: int, end: int) -> tuple[list[int], list[int], list[int]]:
        """The ids before a span, in it, and after it."""
        words = len(text) if self.backbone.fixed_length else CONTEXT + 1
        left = " ".join(text[:start].split(" ")[-words:])
        right = " ".join(text[end:].split(" ")[:words])
        ids, spans = self.backbone.codec.located(left + text[start:end] + right)
        first = sum(stop <= len(left) for _, stop in spans)
        last = max(first, sum(begin < len(left) + end - start for begin, _ in spans))
        return ids[:first], ids[first:last], ids[last:]

    def terms(self, sentence: Sentence, text: str, start: int, end: int) -> list[Term]:
        """The terms whose sum is log p(``text[start:end]`` | the rest).

        A token's later ones are masked with it, or the end of a word would give its start away.
        """
        (left, own, right), mask = self._around(text, start, end), self.backbone.noise.mask_id
        return [
            Term(Blank(sentence, (*left, *own[:n], *[mask] * (len(own) - n), *right), at), token)
            for n, (at, token) in enumerate(enumerate(own, len(left)))
        ]

    def __getitem__(self, term: Term) -> float:
        """The log-probability of a term that it has read."""
        return self._scores[term.blank.sentence][term]

    def forget(self, finished: Iterable[Sentence]) -> None:
        """Free the hidden states, and the scores of sentences that are ``finished``."""
        self._states.clear()
        for sentence in finished:
            self._scores.pop(sentence, None)

    def read(self, terms: Iterable[Term]) -> None:
        """Score these terms."""
        wanted: dict[Blank, list[Term]] = {}
        for term in terms:
            if term not in self._scores[term.blank.sentence]:
                wanted.setdefault(term.blank, []).append(term)
        if not (blanks := list(wanted)):
            return
        self._states.update(self._hidden([blank for blank in blanks if blank not in self._states]))
        states = torch.stack([self._states[blank] for blank in blanks])
        for chunk, logits in self.backbone.predictions(states):
            asked = {term: row for row, blank in enumerate(blanks[chunk]) for term in wanted[blank]}
            scores = logits.log_softmax(1)[list(asked.values()), [term.token for term in asked]]
            for term, score in zip(asked, scores.tolist(), strict=True):
                self._scores[term.blank.sentence][term] = score

    def _hidden(self, blanks: Sequence[Blank]) -> Iterator[tuple[Blank, Tensor]]:
        passages = [
            passage(blank.sentence, blank.ids, [at == blank.at for at in range(len(blank.ids))])
            for blank in blanks
        ]
        for windows, state in window_batches(self.backbone, passages, 0, self.batch_size):
            reader = Reader(self.backbone, state)
            states = reader.hidden(state.tokens, ALMOST_CLEAN, Positions(state.editable))
            reader.state.check()
            for window, row in zip(windows, states, strict=True):
                blanks[window.passage].sentence.forwards += 1
                yield blanks[window.passage], row


def passage(sentence: Sentence, ids: Sequence[int], active: list[bool]) -> Passage:
    """Ids of a sentence, after its prompt."""
    return Passage(sentence.example, "", list(sentence.prompt), list(ids), active)
