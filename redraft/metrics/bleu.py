"""Corpus BLEU of texts against their drafts, as sacrebleu computes it."""

from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics.bleu import BLEU
from torch import Tensor

from redraft.metrics.base import Summed
from redraft.metrics.intervals import Array


class Bleu(Summed):
    """From 0 to 100, with sacrebleu's defaults: 13a tokens and exponential smoothing."""

    name = "bleu"
    columns = 10
    compares = True

    def statistics(self, texts: Sequence[str], drafts: Sequence[str]) -> Tensor:
        bleu = BLEU(force=True)
        scores = (
            bleu.corpus_score([text], [[draft]]) for text, draft in zip(texts, drafts, strict=True)
        )
        return self.table([(s.sys_len, s.ref_len, *s.counts, *s.totals) for s in scores])

    @classmethod
    def values(cls, totals: Array) -> dict[str, Array]:
        rows = totals.reshape(-1, cls.columns).round().astype(int).tolist()
        scores = [
            BLEU.compute_bleu(r[2:6], r[6:], r[0], r[1], smooth_method="exp").score for r in rows
        ]
        return {cls.name: np.reshape(scores, totals.shape[:-1])}
