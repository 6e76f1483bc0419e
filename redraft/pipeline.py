"""The Python front door: prompts are denoised into drafts, and drafts are corrected."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch

from redraft.backbones import Backbone, load_backbone
from redraft.backbones.checkpoint import BUNDLED
from redraft.decoding.adaptive import Adaptive
from redraft.decoding.correction import Correction, Work
from redraft.decoding.drafting import drafts_of
from redraft.decoding.likelihood import likelihoods, split_ids
from redraft.decoding.refill import POOLED_BATCHES
from redraft.decoding.sampler import Sampler
from redraft.decoding.snapshot import Snapshot, snapshots
from redraft.decoding.unmask import Unmask
from redraft.editing import Editor
from redraft.errors import RedraftError
from redraft.planning.planner import Planner
from redraft.records import Chat, Record
from redraft.settings import MAX_STEPS, checked
from redraft.tasks.example import Example, Prompts, examples_of, infill_examples, repeated


def examples_at_once(
    examples: Sequence[Example], sampler: Sampler, corrector: Correction | None, sequences: int
) -> int:
    """How many to decode together, so that forward passes of so many ``sequences`` stay full."""
    if any(example.draft is None for example in examples):
        return sequences * POOLED_BATCHES if sampler.stops_early else sequences
    # An editor looks closely at few of the drafts.
    return sequences * 8 if isinstance(corrector, Editor) else sequences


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

        ``settings`` are the other fields, and the backbone's ``revision``, ``base``, ``chat``
        and ``attention``. A backbone that knows no masks gets the adaptive sampler.
        """
        loading = {
            n: settings.pop(n) for n in ("revision", "base", "chat", "attention") if n in settings
        }
        if planner is not None:
            trained = planner if isinstance(planner, Planner) else Planner.load(planner)
            settings["sampler"] = trained.applied_to(settings.get("sampler", Unmask()))
        backbone = load_backbone(path, device, dtype, **loading)
        if not backbone.noise.has_masks:
            settings.setdefault("sampler", Adaptive())
        return cls(backbone, **settings)

    @property
    def sequences_at_once(self) -> int:
        """``batch_size``, or the backbone's default."""
        return self.batch_size or self.backbone.checkpoint.batch_size

    def generate(
        self,
        prompts: Prompts = "",
        seed: int | None = None,
        n: int = 1,
        prefill: str = "",
        stop: str | Sequence[str] = (),
        **sampler_settings: Any,
    ) -> list[Record]:
        """``n`` records for each prompt or chat in turn. An empty prompt gives unconditional ones.

        Args:
            seed: by default the pipeline's. The same one gives the same texts.
            prefill: the start of each reply, which its ``text`` goes on from.
            stop: texts end before the first of these. Their ``tokens`` stay whole.
            sampler_settings: such as ``steps=32``, override the sampler's for this call.
        """
        pipeline, examples = (
            self._with(seed, sampler_settings),
            examples_of(prompts, are_drafts=False),
        )
        examples = repeated([replace(example, prefill=prefill) for example in examples], n)
        sampler = pipeline.suited_to(examples).sampler
        is_greedy = getattr(sampler, "temperature", None) == 0
        if is_greedy and getattr(sampler, "top_p", 1) < 1:
            raise RedraftError("top_p has no effect on greedy decoding. Give a temperature too.")
        if n > 1 and is_greedy and getattr(sampler, "order", None) == "confidence":
            raise RedraftError(f"n={n} would give the same text each time. Give a temperature too.")
        return [record.stopped_at(stop) for record in pipeline.run(examples)]

    @torch.inference_mode()
    def steps(
        self,
        prompt: str | Chat = "",
        seed: int | None = None,
        prefill: str = "",
        **sampler_settings: Any,
    ) -> Iterator[Snapshot]:
        """Watch one draft form: a snapshot after each step that has run the backbone.

        Example:
            >>> first, *_, last = Pipeline.from_pretrained("mini").steps("3 +4 ?", steps=12)
            >>> first.text.count("░"), last.text.count("░"), last.forwards
            (22, 0, 12)
        """
        examples = [replace(e, prefill=prefill) for e in examples_of([prompt], are_drafts=False)]
        pipeline, backbone = self._with(seed, sampler_settings), self.backbone
        sampler = pipeline.sampler.suited_to(examples).resolved(backbone)
        states = sampler.run(backbone, sampler.start(backbone, examples, pipeline.seed))
        yield from snapshots(backbone.codec, states, sampler.shape[0])

    def log_likelihood(
        self, contexts: str | Sequence[str], continuations: str | Sequence[str], draws: int = 128
    ) -> list[float]:
        """Estimates of a lower bound on each log p(continuation | context), in nats.

        A context is read as a prompt is, through any chat template. One context serves them all.

        Example:
            >>> roberta = Pipeline.from_pretrained("FacebookAI/roberta-base")
            >>> cold, warm = roberta.log_likelihood("Ice is very", [" cold.", " warm."], draws=4)
            >>> cold > warm
            True
        """
        continuations = [continuations] if isinstance(continuations, str) else continuations
        contexts = [contexts] * len(continuations) if isinstance(contexts, str) else contexts
        if len(contexts) != len(continuations) or not 1 <= draws <= MAX_STEPS:
            raise RedraftError(
                f"log_likelihood needs a context for each continuation, and 1 to {MAX_STEPS:,} "
                f"draws. It got {len(contexts)}, {len(continuations)} and {draws}."
            )
        pairs = list(map(partial(split_ids, self.backbone), contexts, continuations))
        found = dict(likelihoods(self.backbone, pairs, draws, self.seed, self.sequences_at_once))
        return [found[index].log_probability for index in range(len(pairs))]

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
        records = dict(self.results(examples))
        return [records[index] for index in range(len(examples))]

    def results(self, examples: Sequence[Example]) -> Iterator[tuple[int, Record]]:
        """Each example's index and record, as soon as its batch is done."""
        order = sorted(range(len(examples)), key=lambda index: -examples[index].size)
        pipeline = self.suited_to(examples)
        size = examples_at_once(examples, self.sampler, self.corrector, self.sequences_at_once)
        for first in range(0, len(order), size):
            batch = order[first : first + size]
            yield from zip(batch, pipeline.decode([examples[i] for i in batch]), strict=True)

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
        return drafts_of(self.backbone, self.sampler, batch, self.seed, self.sequences_at_once)

    @torch.inference_mode()
    def revise(
        self,
        batch: Sequence[Example],
        drafts: Sequence[Record],
        corrector: Correction,
        stops: Iterable[int] = (),
    ) -> dict[int, list[Record]]:
        """The records after ``corrector.steps`` rounds, and after each of ``stops``."""
        budgets = sorted({corrector.steps, *stops})
        work = Work(self.backbone, batch, drafts, budgets, self.seed, self.sequences_at_once)
        return corrector.revise(work)
