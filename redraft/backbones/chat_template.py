"""A tokenizer's chat template, applied so that what a user wrote is never a special token."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from redraft.errors import RedraftError
from redraft.records import Chat

_ESCAPE = "\ue000"


def stored_template(folder: Path) -> str | None:
    """The template in a folder, in either of the places where transformers saves it."""
    if (path := folder / "chat_template.jinja").is_file():
        return path.read_text("utf-8")
    path = folder / "tokenizer_config.json"
    return json.loads(path.read_bytes()).get("chat_template") if path.is_file() else None


def chat_ids(
    tokenizer: Any, chat: Chat, prefill: str, encode: Callable[[str], list[int]], **options: Any
) -> list[int]:
    """The ids of a chat and of the start of its reply. ``encode`` gives those of plain text."""
    markers = [_ESCAPE, *(token.content for token in tokenizer.added_tokens_decoder.values())]
    spelled = [m for m in markers if any(m in turn["content"] for turn in chat)]
    pattern = re.compile("|".join(map(re.escape, spelled)) or "(?!)")

    def escaped(turn: dict[str, str]) -> dict[str, str]:
        text = pattern.sub(lambda m: f"{_ESCAPE}{spelled.index(m[0])}{_ESCAPE}", turn["content"])
        return turn | {"content": text}

    try:
        text = tokenizer.apply_chat_template(
            list(map(escaped, chat)), tokenize=False, add_generation_prompt=True, **options
        )
    except TemplateError as error:
        raise RedraftError(f"The backbone's chat template refuses this chat: {error}") from error
    *pieces, last = text.split(_ESCAPE)
    ids: list[int] = []
    for index, piece in enumerate([*pieces, last + prefill]):
        if index % 2:
            ids += encode(spelled[int(piece)])
        else:
            ids += tokenizer(piece, add_special_tokens=False)["input_ids"]
    return ids
