"""Five scores from 1 to 10, given by a language model."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from typing import Any

from torch import Tensor

from redraft.hashing import digest
from redraft.metrics.base import Summed, ratio
from redraft.metrics.intervals import Array
from redraft.metrics.judge_client import JudgeClient, Verdict

ASPECTS = tuple(Verdict.model_fields)
_OUTCOMES = ("graded", "failed", "too_long")


class Judge(Summed):
    """``judge`` is the mean of the five aspects. It takes the options of ``JudgeClient``.

    A text with no valid reply counts under ``judge_failed`` or ``judge_too_long``, and in no mean.
    """

    name = "judge"
    columns = len(ASPECTS) + len(_OUTCOMES)
    higher_is_better = True
    retries = True
    options = JudgeClient

    def __init__(self, **options: Any) -> None:
        own = options.keys() & {field.name for field in fields(JudgeClient)}
        client = JudgeClient(**{name: options.pop(name) for name in own})
        super().__init__(**options)
        self.client = client

    def prepare(self, options: Mapping[str, Any]) -> dict[str, Any]:
        client = self.client
        client.check()
        return {
            "model": client.model,
            "max_tokens": client.max_tokens,
            "rubric": digest(client.rubric, client.system),
        }

    def statistics(self, texts: Sequence[str]) -> Tensor:
        distinct = [text for text in dict.fromkeys(texts) if text.strip()]
        with ThreadPoolExecutor(self.client.concurrency) as pool:
            verdicts = dict(zip(distinct, pool.map(self.client.grade, distinct), strict=True))

        def row(verdict: Verdict | str | None) -> list[float]:
            graded = isinstance(verdict, Verdict)
            scores = [getattr(verdict, aspect).score if graded else 0 for aspect in ASPECTS]
            outcome = "graded" if graded else verdict
            return [*scores, *(name == outcome for name in _OUTCOMES)]

        return self.table([row(verdicts.get(text)) for text in texts])

    @classmethod
    def values(cls, totals: Array) -> dict[str, Array]:
        scores, graded = totals[..., :-3], totals[..., -3]
        aspects = {f"judge_{name}": ratio(scores[..., i], graded) for i, name in enumerate(ASPECTS)}
        failures = {"judge_failed": totals[..., -2], "judge_too_long": totals[..., -1]}
        return {"judge": ratio(scores.mean(-1), graded), **aspects, **failures}
