"""What every way to mend finished texts has in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple, Self

from pydantic import Field

from redraft.backbones import Backbone, Checkpoint
from redraft.decoding.review import Reviewer
from redraft.records import Record
from redraft.settings import MAX_STEPS, settings
from redraft.tasks.example import Example

Rounds = Annotated[int, Field(ge=0, le=MAX_STEPS)]


class Work(NamedTuple):
    """The ``drafts`` of a batch of ``examples``. ``budgets`` are numbers of rounds, rising."""

    backbone: Backbone
    examples: Sequence[Example]
    drafts: Sequence[Record]
    budgets: list[int]
    seed: int
    batch_size: int


@settings
class Correction(Reviewer, ABC):
    """A way to mend finished texts, in at most ``steps`` rounds."""

    steps: Rounds = 8

    def suited_to(self, checkpoint: Checkpoint) -> Self:
        """With the method that ``auto`` stands for on this model."""
        probes = self.method == "auto" and checkpoint.only_masks
        return replace(self, method="probe") if probes else self

    @abstractmethod
    def revise(self, work: Work) -> dict[int, list[Record]]:
        """The records after each of ``work.budgets`` rounds."""
