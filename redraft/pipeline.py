"""The Python front door: prompts are denoised into drafts, and drafts are corrected."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import torch

from redraft.backbones import Backbone, load_backbone
from redraft.backbones.checkpoint import BUNDLED
from redraft.decoding.correction import Correction, Work
from redraft.decoding.infill import records_of
from redraft.decoding.sampler import Sampler
from redraft.decoding.unmask import Unmask
from redraft.editing import Editor
from redraft.planning.planner import Planner
from redraft.records import Record
from redraft.settings import checked
from redraft.tasks.example import Example, Prompts, examples_of, infill_examples


@dataclass(frozen=True)
class Pipeline:
    """A backbone with its decoding settings.

    Attributes:
        batch_size: the sequences in a forward pass; by default 16, or 256 for a miniature. No
            result depends on it.

    Example:
        >>> pipeline = Pipeline.from_pretrained("mini")
        >>> pipeline.generate("3 +4 *2 -7 +5 *3 -1 ?", steps=12)[0].text[-1]
        '5'
    """

    backbone: Backbone
    sampler: Sampler = field(default_factory=Unmask)
    corrector: Correction | None = None
    seed: int = 0
    batch_size: int | None = None

    @classmethod
    def from_pretrained(
        cls,
        path: str | Path = BUNDLED,
        *,
        planner: Planner | str | Path | None = None,
        device: str | torch.device = "cpu",
        dtype: str = "auto",
        **settings: Any,
    ) -> Self:
        """Load a backbone, and a planner if one is given.

        ``settings`` are the other fields, and the backbone's ``revision``, ``base`` and ``chat``.
        """
        loading = {n: settings.pop(n) for n in ("revision", "base", "chat") if n in settings}
        if planner is not None:
            trained = planner if isinstance(planner, Planner) else Planner.load(planner)
            settings["sampler"] = trained.applied_to(settings.get("sampler", Unmask()))
        return cls(load_backbone(path, device, dtype, **loading), **settings)

    @property
    def sequences_at_once(self) -> int:
        """``batch_size``, or the backbone's default."""
        return self.batch_size or self.backbone.checkpoint.batch_size

    def generate(
        self, prompts: Prompts = "", seed: int | None = None, **sampler_settings: Any
    ) -> list[Record]:
        """One record for each prompt or chat; an empty prompt gives an unconditional sample.

        The same ``seed``, by default the pipeline's, gives the same texts. Keywords, such as
        ``steps=32``, override the sampler's settings for this call.
        """
        return self._with(seed, sampler_settings).run(examples_of(prompts, are_drafts=False))

    def infill(
        self, texts: Sequence[Any], seed: int | None = None, **sampler_settings: Any
    ) -> list[Record]:
        """Fill the gaps in lists of texts and numbers, where a number is a gap of so many tokens.

        A record's ``text`` is the whole. The other arguments are those of ``generate``.

        Example:
            >>> roberta = Pipeline.from_pretrained("FacebookAI/roberta-base")
            >>> roberta.infill([["The capital of France is", 1, "."]])[0].text
            'The capital of France is Paris.'
        """
        return self._with(seed, sampler_settings).run(infill_examples(texts))

    def _with(self, seed: int | None, sampler_settings: dict[str, Any]) -> Self:
        with checked("sampler"):
            sampler = replace(self.sampler, **sampler_settings)
        return replace(self, sampler=sampler, seed=self.seed if seed is None else seed)

    def correct(self, texts: str | Sequence[str], **corrector_settings: Any) -> list[Record]:
        """Mend texts of any length, by whole words unless the pipeline has another corrector.

        Keywords, such as ``keep=["Redraft"]``, override the corrector's settings for this call.

        Example:
            >>> roberta = Pipeline.from_pretrained("FacebookAI/roberta-base")
            >>> roberta.correct("I put the the book on teh table.")[0].text
            'I put the book on the table.'
        """
        with checked("correction"):
            corrector = replace(self.corrector or Editor(), **corrector_settings)
        return replace(self, corrector=corrector).run(examples_of(texts, are_drafts=True))

    def run(self, examples: Sequence[Example]) -> list[Record]:
        """The records of any number of examples, in their order."""
        order = sorted(range(len(examples)), key=lambda index: -examples[index].size)
        records: dict[int, Record] = {}
        decode = self.suited_to(examples).decode
        for first in range(0, len(order), self.sequences_at_once):
            batch = order[first : first + self.sequences_at_once]
            records.update(zip(batch, decode([examples[i] for i in batch]), strict=True))
        return [records[index] for index in range(len(examples))]

    def suited_to(self, examples: Sequence[Example]) -> Self:
        """With the sampler's defaults for these examples, so that all their batches share them."""
        return replace(self, sampler=self.sampler.suited_to(examples))

    def decode(self, batch: Sequence[Example]) -> list[Record]:
        """Denoise the examples of one batch that have no draft, then correct them all."""
        drafts = self.draft(batch)
        if self.corrector is None:
            return drafts
        return self.revise(batch, drafts, self.corrector)[self.corrector.steps]

    @torch.inference_mode()
    def draft(self, batch: Sequence[Example]) -> list[Record]:
        """The records of one batch before correction."""
        backbone, codec = self.backbone, self.backbone.codec
        records = {
            i: e.record(e.draft, codec.encode(e.draft))
            for i, e in enumerate(batch)
            if e.draft is not None
        }
        codec.warn_if_unreadable(record.tokens or [] for record in records.values())
        asked = [index for index in range(len(batch)) if index not in records]
        for sampler, group in self.sampler.groups(backbone, [batch[index] for index in asked]):
            examples = [batch[asked[number]] for number in group]
            (state,) = deque(sampler.run(backbone, sampler.start(backbone, examples, self.seed)), 1)
            finished = records_of(codec, examples, state, sampler.shape[0])
            records.update(zip((asked[number] for number in group), finished, strict=True))
        return [records[index] for index in range(len(batch))]

    @torch.inference_mode()
    def revise(
        self,
        batch: Sequence[Example],
        drafts: Sequence[Record],
        corrector: Correction,
        snapshots: Iterable[int] = (),
    ) -> dict[int, list[Record]]:
        """The records after ``corrector.steps`` rounds, and after each of ``snapshots``."""
        budgets = sorted({corrector.steps, *snapshots})
        work = Work(self.backbone, batch, drafts, budgets, self.seed, self.sequences_at_once)
        return corrector.revise(work)
