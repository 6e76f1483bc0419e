"""One problem of a task."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from redraft.hashing import digest


@dataclass(frozen=True, slots=True)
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
        return digest(self.key, self.prompt, self.prefill, self.draft, self.fields)


def content_key(repeats: Counter[str], prompt: str, draft: str | None) -> str:
    """The key of an example with no id. ``repeats`` counts, so that equal rows draw differently."""
    content = digest(prompt, draft)
    repeats[content] += 1
    return f"{content}/{repeats[content]}"
