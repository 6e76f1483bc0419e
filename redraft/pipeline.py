"""The Python front door: prompts are denoised into drafts, and drafts are corrected."""

import warnings
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from redraft.backbones import Backbone, load_backbone
from redraft.decoding.correct import Corrector
from redraft.decoding.frame import Frame
from redraft.decoding.sampler import Sampler
from redraft.decoding.unmask import Unmask
from redraft.decoding.windows import Passage, window_batches
from redraft.planning.planner import Planner
from redraft.records import Record
from redraft.sampling import Streams
from redraft.tasks.example import Example, content_key


@dataclass(frozen=True)
class Pipeline:
    """A backbone with its decoding settings. No result depends on ``batch_size``."""

    backbone: Backbone
    sampler: Sampler = field(default_factory=Unmask)
    corrector: Corrector | None = None
    seed: int = 0
    batch_size: int = 16

    @classmethod
    def from_pretrained(
        cls,
        path: str | Path = "mini",
        *,
        planner: str | Path | None = None,
        device: str | torch.device = "cpu",
        dtype: str = "auto",
        **settings: Any,
    ) -> "Pipeline":
        """Load a backbone, and a planner if one is given. ``settings`` are the other fields."""
        if planner is not None:
            settings["sampler"] = replace(
                settings.get("sampler", Unmask()), opener=Planner.load(planner)
            )
        return cls(load_backbone(path, device, dtype), **settings)

    def generate(self, prompts: str | Sequence[str] = "", **sampler_settings: Any) -> list[Record]:
        """One record a prompt; an empty prompt gives an unconditional sample.

        Keywords, such as ``steps=32``, override the sampler's settings for this call.
        """
        pipeline = replace(self, sampler=replace(self.sampler, **sampler_settings))
        return pipeline.run(_examples([prompts] if isinstance(prompts, str) else prompts, "prompt"))

    def correct(self, texts: str | Sequence[str], **corrector_settings: Any) -> list[Record]:
        """Mend texts of any length, with careful settings unless the pipeline has a corrector.

        Keywords, such as ``k=4``, override the corrector's settings for this call.
        """
        pipeline = replace(self, corrector=replace(self.corrector or CAREFUL, **corrector_settings))
        return pipeline.run(_examples([texts] if isinstance(texts, str) else texts, "draft"))

    def run(self, examples: Sequence[Example]) -> list[Record]:
        """Denoise the examples that have no draft, then correct them all."""
        drafts = self.draft(examples)
        if self.corrector is None:
            return drafts
        return self.revise(examples, drafts, self.corrector)[self.corrector.steps]

    def frame(self, examples: Sequence[Example]) -> Frame:
        """The prompts of a batch, each followed by the sampler's window."""
        length, _ = self.sampler.resolved(self.backbone).shape
        prompts = [self.backbone.codec.prompt(e.prompt, e.prefill) for e in examples]
        for prompt in prompts:
            self._warn_if_unreadable(prompt)
        streams = Streams.of(self.seed, [example.key for example in examples])
        return Frame.around(
            self.backbone, [e.id for e in examples], prompts, [length] * len(prompts), streams
        )

    @torch.inference_mode()
    def draft(self, examples: Sequence[Example]) -> list[Record]:
        """Records before correction."""
        codec, records = self.backbone.codec, {}
        for index, example in enumerate(examples):
            if example.draft is not None:
                tokens = codec.encode(example.draft)
                self._warn_if_unreadable(tokens)
                records[index] = uncorrected(example, example.draft, tokens)
        waiting = sorted(
            set(range(len(examples))) - records.keys(), key=lambda i: len(examples[i].prompt)
        )
        for first in range(0, len(waiting), self.batch_size):
            batch = waiting[first : first + self.batch_size]
            frame = self.frame([examples[index] for index in batch])
            (state,) = deque(self.sampler.resolved(self.backbone).run(frame), maxlen=1)
            results = (state.tokens.tolist(), state.forwards.tolist(), state.revealed_at.tolist())
            for index, tokens, forwards, steps in zip(batch, *results, strict=True):
                text = codec.text(tokens)
                records[index] = uncorrected(
                    examples[index], text, tokens, forwards=forwards, revealed_at=steps
                )
        return [records[index] for index in range(len(examples))]

    @torch.inference_mode()
    def revise(
        self,
        examples: Sequence[Example],
        drafts: Sequence[Record],
        corrector: Corrector,
        snapshots: Iterable[int] = (),
    ) -> dict[int, list[Record]]:
        """The records after ``corrector.steps`` rounds, and after each of ``snapshots``."""
        passages = [self._passage(e, draft) for e, draft in zip(examples, drafts, strict=True)]
        budgets = sorted({corrector.steps, *snapshots})
        tokens = {budget: [list(passage.tokens) for passage in passages] for budget in budgets}
        forwards = {budget: [draft.forwards for draft in drafts] for budget in budgets}
        for batch in window_batches(self.backbone, passages, self.seed, self.batch_size):
            rounds = replace(corrector, steps=budgets[-1]).run(
                batch.frame, batch.tokens, batch.active
            )
            now, done = (batch.tokens, torch.zeros(len(batch.tokens), dtype=torch.long)), 0
            for budget in budgets:
                for _ in range(budget - done):
                    now = next(rounds, now)
                done = budget
                for window, row, spent in zip(
                    batch.windows, now[0].tolist(), now[1].tolist(), strict=True
                ):
                    tokens[budget][window.passage][window.in_passage] = row[window.in_window]
                    forwards[budget][window.passage] += spent
        return {
            budget: list(map(self._revised, examples, drafts, tokens[budget], forwards[budget]))
            for budget in budgets
        }

    def _passage(self, example: Example, draft: Record) -> Passage:
        codec = self.backbone.codec
        frozen = codec.split_characters(example.draft) if example.draft else ()
        return Passage.of(codec, draft, example.key, frozen)

    def _revised(self, example: Example, draft: Record, tokens: list[int], forwards: int) -> Record:
        codec = self.backbone.codec
        if tokens == draft.tokens:
            text = draft.text
        elif example.draft is None:
            text = codec.text(tokens)
        else:
            text = codec.rewrite(example.draft, draft.tokens or [], tokens)
        return replace(draft, text=text, tokens=tokens, forwards=forwards)

    def _warn_if_unreadable(self, tokens: list[int]) -> None:
        if self.backbone.codec.mostly_unknown(tokens):
            warnings.warn(
                "Most words of some texts are not in this backbone's vocabulary, so it can neither "
                "answer nor correct them. For English, try backbone=roberta.",
                stacklevel=1,
            )


# The settings of `correction=careful`.
CAREFUL = Corrector(selector="nll", steps=32, k=2, temperature=0.0, min_gain=2.0)


def uncorrected(
    example: Example, text: str, tokens: list[int] | None = None, **more: Any
) -> Record:
    """The record of a draft that correction has not touched."""
    more |= {"id": example.id, "prompt": example.prompt, "prefill": example.prefill or None}
    return Record(draft=text, text=text, draft_tokens=tokens, tokens=tokens, **more)


def _examples(texts: Iterable[str], role: str) -> list[Example]:
    examples, repeats = [], Counter[str]()
    for number, text in enumerate(texts, 1):
        prompt, draft = (text, None) if role == "prompt" else ("", text)
        examples.append(
            Example(str(number), content_key(repeats, prompt, draft), prompt, draft=draft)
        )
    return examples
