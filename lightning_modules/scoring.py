"""Rewards and metrics of finished texts, as Lightning prediction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from redraft.backbones.codec import Codec
from redraft.lightning_modules.prediction import PredictionModule
from redraft.metrics import Summed
from redraft.records import Record
from redraft.tasks import Example, Task


class GradingModule(PredictionModule):
    """Gives records of these examples the task's rewards. It needs no model."""

    def __init__(self, task: Task, examples: Sequence[Example]) -> None:
        super().__init__()
        self.task, self.examples = task, {example.id: example for example in examples}

    def predict(self, batch: Sequence[Record]) -> list[Record]:
        return self.task.graded([self.examples[record.id] for record in batch], batch)


class ScoringModule(PredictionModule):
    """Gives each record's statistics under one metric, keyed by the record's content.

    Args:
        codec: tokenises the records that no backbone has read yet.
    """

    def __init__(self, metric: Summed, codec: Codec | None = None) -> None:
        super().__init__()
        self.metric, self.codec = metric, codec

    def predict(self, batch: Sequence[Record]) -> list[dict[str, Any]]:
        # A score means the same whichever precision the Trainer has.
        with torch.autocast(self.device.type, enabled=False):
            table = self.metric.of_records([self._tokenised(record) for record in batch]).tolist()
        return [
            {"id": r.content_key, "statistics": row} for r, row in zip(batch, table, strict=True)
        ]

    def _tokenised(self, record: Record) -> Record:
        if self.codec is None or record.tokens is not None:
            return record
        tokens = self.codec.encode(record.text)
        return replace(record, tokens=tokens, draft_tokens=tokens)
