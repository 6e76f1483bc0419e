"""Corpus BLEU of texts against their drafts, as sacrebleu computes it."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
from sacrebleu.metrics.bleu import BLEU
from torch import Tensor

from redraft.metrics.base import Summed
from redraft.metrics.intervals import Array

# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u2e80-\u312f\u3400-\u9fff\uf900-\ufaff\uff00-\uffef"
    "\U00020000-\U0003ffff]"
)


def _spaced(text: str) -> str:
    return _UNSPACED.sub(r" \g<0> ", text)


class Bleu(Summed):
    """From 0 to 100, with sacrebleu's 13a tokens and exponential smoothing.

    In a script without spaces each character is a token, and n-grams that are longer than every
    text do not count.
    """

    name = "bleu"
    columns = 10
    compares = True

    def statistics(self, texts: Sequence[str], drafts: Sequence[str]) -> Tensor:
        bleu = BLEU(force=True)
        pairs = zip(map(_spaced, texts), map(_spaced, drafts), strict=True)
        scores = (bleu.corpus_score([text], [[draft]]) for text, draft in pairs)
        return self.table([(s.sys_len, s.ref_len, *s.counts, *s.totals) for s in scores])

    @classmethod
    def values(cls, totals: Array) -> dict[str, Array]:
        rows = totals.reshape(-1, cls.columns).round().astype(int).tolist()
        score = partial(BLEU.compute_bleu, smooth_method="exp", effective_order=True)
        scores = [score(r[2:6], r[6:], r[0], r[1]).score if any(r) else np.nan for r in rows]
        return {cls.name: np.reshape(scores, totals.shape[:-1])}
