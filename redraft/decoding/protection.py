"""The kinds of text that correction can be told to leave alone, and never to write."""

import re
from collections.abc import Iterable
from typing import Literal

Kind = Literal["layout", "numbers"]
_PATTERNS: dict[Kind, str] = {
    # Line breaks, tabs, indents: any white space but a single blank between words.
    "layout": r"\s{2,}|[^\S ]|^ $",
    # The whole word around a digit, so that a date keeps its hyphens and a price its sign.
    "numbers": r"(?<!\S)\S*\d\S*",
}


def protected(kinds: Iterable[Kind]) -> re.Pattern[str]:
    """Matches the text of any of ``kinds``, and nothing if there are none."""
    return re.compile("|".join(_PATTERNS[kind] for kind in kinds) or "(?!)")
