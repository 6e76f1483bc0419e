"""Propose edits of whole words where a text is doubtful, and keep those that the model verifies."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Self

from pydantic import Field

from redraft.backbones import Checkpoint
from redraft.decoding.correction import Correction, Rounds, Work
from redraft.editing.candidates import Candidate
from redraft.editing.drafts import Draft
from redraft.editing.judge import Judge
from redraft.editing.noise import swaps
from redraft.editing.protection import KINDS, Kind, Protection
from redraft.editing.screening import doubts
from redraft.editing.sentences import Sentence
from redraft.editing.slips import slips
from redraft.editing.suspicions import suspicions
from redraft.editing.verification import verified
from redraft.errors import RedraftError
from redraft.records import Record
from redraft.settings import Size, settings

# The edits of one round were verified without each other, so they keep this many words apart.
APART = 3
# Enough to fill the batches, and few enough that their candidates take little memory.
SENTENCES_AT_ONCE = 256


@settings
class Editor(Correction):
    """``correction=careful``: mends English prose word by word, until no edit passes.

    Attributes:
        caution: nats that every edit must gain besides its margin. Below zero, it edits more.
        protect: kinds of text that are neither changed nor written. With none, single tokens are
            swapped first.
        keep: words and phrases that never change, in any case.
        apply: if false, a record lists its edits and keeps its draft.

    Example:
        >>> from redraft import Pipeline
        >>> roberta = Pipeline.from_pretrained("FacebookAI/roberta-base", corrector=Editor())
        >>> (edit,) = roberta.correct("We went to teh store.")[0].edits
        >>> edit.span, edit.old, edit.new, edit.kind
        ((11, 14), 'teh', 'the', 'respell')
    """

    steps: Rounds = 16
    groups: Size = 4
    caution: float = 0.0
    protect: tuple[Kind, ...] = KINDS
    keep: tuple[Annotated[str, Field(pattern=r"\S")], ...] = ()
    apply: bool = True

    def suited_to(self, checkpoint: Checkpoint) -> Self:
        probes = self.method == "auto" and not checkpoint.doubts_real_errors
        return replace(self, method="probe") if probes else self

    def revise(self, work: Work) -> dict[int, list[Record]]:
        if work.backbone.sight == "blocks":
            raise RedraftError(
                "correction=careful judges a word by both its sides, and this backbone sees "
                "nothing after a block. Use correction=nll, or mend with backbone=roberta."
            )
        if not work.backbone.noise.has_masks:
            raise RedraftError(
                "correction=careful masks words, and this backbone has never seen a mask. "
                "Use correction=nll."
            )
        codec, editor = work.backbone.codec, self.suited_to(work.backbone.checkpoint)
        special = codec.tokenizer.convert_ids_to_tokens(codec.sorted_special_ids)
        protection = Protection(self.protect, self.keep, filter(None, special))
        texts = list(map(Draft, work.examples, work.drafts))
        records = {0: [text.record(codec, self.apply) for text in texts]}
        if not self.protect:
            for text, found in zip(texts, swaps(work, editor, protection), strict=True):
                text.swaps, text.forwards = found
        unfinished = [s for text in texts for s in text.cut(work.backbone, protection)]
        judge = Judge(work.backbone, work.batch_size)
        for rounds in range(1, work.budgets[-1] + 1):
            starts = range(0, len(unfinished), SENTENCES_AT_ONCE)
            groups = [unfinished[start : start + SENTENCES_AT_ONCE] for start in starts]
            unfinished = [s for group in groups for s in editor.step(judge, protection, group)]
            if rounds in work.budgets:
                records[rounds] = [text.record(codec, self.apply) for text in texts]
        return {budget: records[budget] for budget in work.budgets}

    def step(
        self, judge: Judge, protection: Protection, sentences: Sequence[Sentence]
    ) -> list[Sentence]:
        """One round of edits. Returns the sentences that it changed."""
        changed = self._mend(judge, protection, (c for s in sentences for c in slips(s)))
        # The model's doubts mean little beside a misspelling, so they wait until none is left.
        others = [
            sentence for sentence in sentences if not (sentence in changed or sentence.is_label)
        ]
        suspected = (
            candidate
            for sentence, own in doubts(judge.backbone, self, others, judge.batch_size).items()
            for candidate in suspicions(judge.backbone.codec, sentence, own, self.protect)
        )
        changed |= self._mend(judge, protection, suspected)
        judge.forget(set(sentences) - changed)
        return [sentence for sentence in sentences if sentence in changed]

    def _mend(
        self, judge: Judge, protection: Protection, found: Iterable[Candidate]
    ) -> set[Sentence]:
        """Apply the best candidates that pass. Returns their sentences."""
        allowed = [c for c in found if c.is_free and protection.allows(c.old, c.new)]
        chosen: dict[Sentence, list[Candidate]] = defaultdict(list)
        for candidate in sorted(
            verified(judge, allowed, self.caution), key=lambda c: c.margin - c.gain
        ):
            if all(_are_apart(candidate, other) for other in chosen[candidate.sentence]):
                chosen[candidate.sentence].append(candidate)
        for sentence, own in chosen.items():
            for edit in sorted(own, key=lambda edit: -edit.start):
                sentence.apply(edit.start, edit.end, edit.new, edit.rule.kind, edit.gain)
                sentence.has_erred |= edit.rule.is_plain
        return set(chosen)


def _are_apart(one: Candidate, other: Candidate) -> bool:
    between = one.sentence.text[min(one.end, other.end) : max(one.start, other.start)]
    return len(between.split()) >= APART
