"""One example's result: a row of ``samples.jsonl``."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from redraft.hashing import digest

# Turns with a ``role`` and their ``content``, as chat templates take them.
Chat = list[dict[str, str]]
# Given text, and gaps of so many tokens. None is a gap of the sampler's length.
Infill = list[str | int | None]
_ALWAYS_WRITTEN = ("draft_tokens", "tokens")


@dataclass
class Edit:
    """``draft[span[0] : span[1]]``, which is ``old``, should be ``new``.

    Attributes:
        kind: replace, respell, insert, delete, join, split or capitalise.
        score: how many nats likelier the backbone finds the text with it.
    """

    span: tuple[int, int]
    old: str
    new: str
    kind: str
    score: float


# Not frozen, since Lightning rebuilds what passes through a Trainer.
@dataclass(kw_only=True)
class Record:
    """A text before correction (``draft``) and after it (``text``).

    Attributes:
        draft_tokens, tokens: the whole generation window. None if no stage needed a backbone.
        forwards: the forward passes that denoising and correction spent on it.
        revealed_at: for each position, the denoising step that gave it its token.
        messages: the chat, of which ``prompt`` is then a transcript.
        infill: the given texts and the gaps of its window.
        edits: what ``correction=careful`` found in the draft, in its order.
        references: the draft as it should be, in one version or several.
        setting: in a study, the name of the setting.
        arms: in a planner's test, the reward of each way to open.
    """

    id: str
    prompt: str
    draft: str
    text: str
    draft_tokens: list[int] | None = None
    tokens: list[int] | None = None
    draft_reward: float | None = None
    reward: float | None = None
    forwards: int = 0
    revealed_at: list[int] | None = None
    prefill: str | None = None
    messages: Chat | None = None
    infill: Infill | None = None
    edits: list[Edit] | None = None
    references: list[str] | None = None
    setting: str | None = None
    arms: dict[str, float] | None = None

    def __str__(self) -> str:
        return self.text

    def to_row(self) -> dict[str, Any]:
        """As JSON data."""
        row = {k: v for k, v in vars(self).items() if v is not None or k in _ALWAYS_WRITTEN}
        return row | {"edits": list(map(asdict, self.edits))} if self.edits else row

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "Record":
        """The inverse of ``to_row``."""
        record = cls(**{field.name: row[field.name] for field in fields(cls) if field.name in row})
        if record.edits:
            record.edits = [Edit(**edit | {"span": tuple(edit["span"])}) for edit in row["edits"]]
        return record

    def stopped_at(self, stops: str | Sequence[str]) -> "Record":
        """With its draft and its text cut before the first of ``stops``."""

        def cut(text: str) -> str:
            places = (
                text.find(stop) for stop in ([stops] if isinstance(stops, str) else stops) if stop
            )
            return text[: min((at for at in places if at >= 0), default=len(text))]

        draft = cut(self.draft)
        edits = self.edits and [edit for edit in self.edits if edit.span[1] <= len(draft)]
        return replace(self, draft=draft, text=cut(self.text), edits=edits)

    def as_draft(self) -> "Record":
        """The record as it would be with no correction."""
        draft = replace(self, text=self.draft, tokens=self.draft_tokens, reward=self.draft_reward)
        return replace(draft, edits=None)

    @property
    def draft_key(self) -> str:
        """The same for a draft and all its corrections."""
        return digest(self.prompt, self.prefill, self.draft, self.draft_tokens)

    @property
    def content_key(self) -> str:
        """The same for any two records that every scorer would score alike."""
        texts = self.draft, self.draft_tokens, self.text, self.tokens
        return digest(self.prompt, self.prefill, *texts, *(self.references or ()))
