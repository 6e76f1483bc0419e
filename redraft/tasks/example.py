"""One problem of a task."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from redraft.errors import RedraftError
from redraft.hashing import digest, digest_all
from redraft.records import Chat, Infill, Record
from redraft.settings import MAX_STEPS
from redraft.tasks.chat import as_prompt, checked_chat, is_chat

Prompts = str | Chat | Sequence[str | Chat]


# Not frozen, since Lightning rebuilds what passes through a Trainer.
@dataclass(slots=True)
class Example:
    """One problem. With a ``draft``, denoising is skipped.

    Attributes:
        key: decides its random draws. It is the id that the user gave, or else a hash of the
            content, so that it does not depend on the order of the rows.
        prefill: the start of the reply, which follows the chat template.
        fields: what the reward needs to know.
        messages: a chat of several turns, of which ``prompt`` is then a transcript.
        problem: a hash of what its row asks, under any template. Empty if it asks nothing.
        infill: the reply as given texts and gaps, of which only the gaps are generated.
        references: the draft as it should be, in one version or several.
        row: its index among the rows of its file.
    """

    id: str
    key: str
    prompt: str = ""
    prefill: str = ""
    draft: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    messages: Chat | None = None
    problem: str = ""
    infill: Infill | None = None
    references: list[str] | None = None
    row: int = field(default=0, compare=False)

    @property
    def fingerprint(self) -> str:
        """A hash of all but its id."""
        more = filter(None, (self.infill, self.references))
        return digest(self.key, self.prompt, self.prefill, self.draft, self.fields, *more)

    @property
    def size(self) -> int:
        """Its characters, by which examples of similar length find each other."""
        given = sum(len(piece) for piece in self.infill or () if isinstance(piece, str))
        return len(self.prompt) + len(self.draft or "") + given

    def record(self, text: str, tokens: list[int] | None = None, **more: Any) -> Record:
        """The record of a draft that correction has not touched."""
        more |= {"id": self.id, "prompt": self.prompt, "prefill": self.prefill or None}
        more |= {"messages": self.messages, "infill": self.infill}
        return Record(draft=text, text=text, draft_tokens=tokens, tokens=tokens, **more)


def fingerprint(examples: Iterable[Example]) -> str:
    """A hash of the examples, their ids and their order."""
    return digest_all(example.id + example.fingerprint for example in examples)


def content_key(repeats: Counter[str], prompt: str, draft: str | Infill | None) -> str:
    """The key of an example with no id. ``repeats`` counts, so that equal rows draw differently."""
    content = digest(prompt, draft)
    repeats[content] += 1
    return f"{content}/{repeats[content]}"


def examples_of(texts: Prompts, are_drafts: bool) -> list[Example]:
    """Examples, numbered from 1, for prompts, chats or drafts that are given in Python."""
    examples, repeats = [], Counter[str]()
    given: Iterable[Any] = [texts] if isinstance(texts, str) or is_chat(texts) else texts
    for number, text in enumerate(given, 1):
        try:
            if not (isinstance(text, str) or (is_chat(text) and not are_drafts)):
                wanted = "text" if are_drafts else "text or a list of turns"
                raise ValueError(f"expected {wanted}, not {text!r:.60}")
            text, messages = (
                (text, None) if isinstance(text, str) else as_prompt(checked_chat(text))
            )
        except ValueError as error:
            raise RedraftError(f"Example {number}: {error}.") from error
        prompt, draft = ("", text) if are_drafts else (text, None)
        key = content_key(repeats, prompt, draft)
        examples.append(Example(str(number), key, prompt, draft=draft, messages=messages))
    return examples


def repeated(examples: Sequence[Example], count: int) -> list[Example]:
    """Each so many times, numbered anew. The first of them draws as the example itself would."""
    if type(count) is not int or not 1 <= count <= MAX_STEPS:
        raise RedraftError(f"n should be a whole number from 1 to {MAX_STEPS:,}, not {count!r}.")
    copies = (
        replace(e, key=f"{e.key}#{n}" if n else e.key) for e in examples for n in range(count)
    )
    return [replace(example, id=str(number)) for number, example in enumerate(copies, 1)]


def checked_infill(pieces: Any) -> Infill:
    """Texts and gaps, with a gap among them. Raises ValueError with the cause."""
    is_list = isinstance(pieces, list | tuple)
    gaps = [piece for piece in pieces if not isinstance(piece, str)] if is_list else []
    if not gaps or not all(type(gap) is int and 0 < gap <= MAX_STEPS for gap in gaps):
        raise ValueError(
            'an infill should list texts and at least one gap, as in ["It is", 2, "."], not '
            f"{pieces!r:.60}"
        )
    return list(pieces)


def infill_examples(texts: Sequence[Any]) -> list[Example]:
    """Examples, numbered from 1, for lists of texts and gaps that are given in Python."""
    examples, repeats = [], Counter[str]()
    is_one = any(isinstance(piece, str | int) for piece in texts)
    for number, pieces in enumerate([texts] if is_one else texts, 1):
        try:
            infill = checked_infill(pieces)
        except ValueError as error:
            raise RedraftError(f"Example {number}: {error}.") from error
        examples.append(Example(str(number), content_key(repeats, "", infill), infill=infill))
    return examples
