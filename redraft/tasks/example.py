"""One problem of a task."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from redraft.hashing import digest, digest_all
from redraft.records import Record


# Not frozen, since Lightning rebuilds what passes through a Trainer.
@dataclass(slots=True)
class Example:
    """One problem. With a ``draft``, denoising is skipped.

    Attributes:
        key: decides its random draws. It is the id that the user gave, or else a hash of the
            content, so that it does not depend on the order of the rows.
        prefill: the start of the reply, which follows the chat template.
        fields: what the reward needs to know.
    """

    id: str
    key: str
    prompt: str = ""
    prefill: str = ""
    draft: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)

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
        return Record(draft=text, text=text, draft_tokens=tokens, tokens=tokens, **more)


def fingerprint(examples: Iterable[Example]) -> str:
    """A hash of the examples, their ids and their order."""
    return digest_all(example.id + example.fingerprint for example in examples)


def content_key(repeats: Counter[str], prompt: str, draft: str | None) -> str:
    """The key of an example with no id. ``repeats`` counts, so that equal rows draw differently."""
    content = digest(prompt, draft)
    repeats[content] += 1
    return f"{content}/{repeats[content]}"


def examples_of(texts: str | Sequence[str], are_drafts: bool) -> list[Example]:
    """Examples, numbered from 1, for prompts or drafts that are given in Python."""
    examples, repeats = [], Counter[str]()
    for number, text in enumerate([texts] if isinstance(texts, str) else texts, 1):
        prompt, draft = ("", text) if are_drafts else (text, None)
        key = content_key(repeats, prompt, draft)
        examples.append(Example(str(number), key, prompt, draft=draft))
    return examples
