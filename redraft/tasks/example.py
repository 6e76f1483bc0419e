"""One problem of a task."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from redraft.errors import RedraftError
from redraft.hashing import digest, digest_all
from redraft.records import Chat, Record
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
    """

    id: str
    key: str
    prompt: str = ""
    prefill: str = ""
    draft: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    messages: Chat | None = None
    problem: str = ""

    @property
    def fingerprint(self) -> str:
        """A hash of all but its id."""
        return digest(self.key, self.prompt, self.prefill, self.draft, self.fields)

    @property
    def size(self) -> int:
        """Its characters, by which examples of similar length find each other."""
        return len(self.prompt) + len(self.draft or "")

    def record(self, text: str, tokens: list[int] | None = None, **more: Any) -> Record:
        """The record of a draft that correction has not touched."""
        more |= {"id": self.id, "prompt": self.prompt, "prefill": self.prefill or None}
        more["messages"] = self.messages
        return Record(draft=text, text=text, draft_tokens=tokens, tokens=tokens, **more)


def fingerprint(examples: Iterable[Example]) -> str:
    """A hash of the examples, their ids and their order."""
    return digest_all(example.id + example.fingerprint for example in examples)


def content_key(repeats: Counter[str], prompt: str, draft: str | None) -> str:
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
