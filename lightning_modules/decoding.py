"""Denoising and self-correction, as Lightning prediction."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from redraft.lightning_modules.prediction import PredictionModule
from redraft.pipeline import Pipeline
from redraft.records import Record
from redraft.studies.setting import Setting, decode
from redraft.tasks import Example, Task


class DecodingModule(PredictionModule):
    """``predict_step`` denoises and corrects a batch of examples, and returns their records.

    Args:
        pipeline: its backbone is loaded again on the Trainer's device, if it is on another.
        task: grades the records, if it is given.

    Example:
        >>> from lightning import Trainer
        >>> from redraft.datamodules import PromptsDataModule
        >>> module = DecodingModule(Pipeline.from_pretrained("mini"))
        >>> data = PromptsDataModule(["3 +4 *2 -7 +5 *3 -1 ?"])
        >>> (batch,) = Trainer(barebones=True, devices=1).predict(module, data)
        >>> batch[0].forwards
        5
    """

    def __init__(self, pipeline: Pipeline, task: Task | None = None) -> None:
        super().__init__()
        self.pipeline, self.task = pipeline, task

    def on_predict_start(self) -> None:
        self.pipeline = replace(self.pipeline, backbone=self.pipeline.backbone.to(self.device))

    def predict(self, batch: Sequence[Example]) -> list[Record]:
        return self.graded(batch, self.sized_for(batch).decode(batch))

    def sized_for(self, batch: Sequence[Example]) -> Pipeline:
        """The pipeline, with a batch size that fits the memory: its own, or that of ``batch``."""
        generated = sum(example.draft is None for example in batch)
        size = self.pipeline.batch_size or max(generated, self.pipeline.sequences_at_once)
        return replace(self.pipeline, batch_size=min(size, self.largest_batch or size))

    def graded(self, batch: Sequence[Example], records: list[Record]) -> list[Record]:
        """The records with their rewards, if there is a task."""
        return self.task.graded(batch, records) if self.task else records


class StudyModule(DecodingModule):
    """Decodes pairs of a group of settings, as ``by_draft`` makes them, and an example."""

    def predict(self, batch: Sequence[tuple[list[Setting], Example]]) -> list[Record]:  # type: ignore[override]
        results = []
        for group, pairs in groupby(batch, key=lambda pair: pair[0]):
            examples = [example for _, example in pairs]
            for records in decode(self.sized_for(examples), group, examples):
                results += self.graded(examples, records)
        return results
