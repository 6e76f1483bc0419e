"""Chats as prompts: turns with a ``role`` and their ``content``."""

from collections.abc import Mapping, Sequence
from typing import Any

from redraft.records import Chat


def is_chat(value: Any) -> bool:
    """Whether a value is meant as a chat, however well formed it is."""
    is_list = isinstance(value, list | tuple) and len(value) > 0
    return is_list and all(isinstance(turn, Mapping) and "role" in turn for turn in value)


def _content(turn: Mapping[str, Any]) -> str:
    content = turn.get("content")
    if isinstance(content, list) and all(isinstance(p, dict) and p.get("text") for p in content):
        return "".join(str(part["text"]) for part in content)
    if not isinstance(content, str):
        raise ValueError(f"the content of a turn should be text, not {content!r:.40}")
    return content


def checked_chat(turns: Sequence[Mapping[str, Any]]) -> Chat:
    """Turns of text, the last of them a user's. Raises ValueError with the cause."""
    if (last := turns[-1]["role"]) != "user":
        raise ValueError(
            f"the chat ends with a turn of {last!r}, and should end with the user's. A reply "
            "belongs in 'draft', and the start of one in task.prefill"
        )
    return [{"role": str(turn["role"]), "content": _content(turn)} for turn in turns]


def as_prompt(chat: Chat) -> tuple[str, Chat | None]:
    """An example's ``prompt`` and ``messages``. A lone turn is a plain prompt."""
    if len(chat) == 1:
        return chat[0]["content"], None
    return "\n\n".join(f"{turn['role']}: {turn['content']}" for turn in chat), chat
