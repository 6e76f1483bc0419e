"""Prompt templates, with a ``{column}`` slot for each field of a row."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from redraft.errors import RedraftError

_NAME = r" *[^\W\d][\w -]*"
_PIECE = re.compile(
    # LaTeX takes its arguments first. A typed \n or \t is no command.
    rf"(?P<latex>(?:\\(?![nt]\{{)[A-Za-z]+\*?(?:\[[^\]]*\])?|[\^_])(?:\{{[^{{}}]*\}})+)"
    rf"|\{{(?P<doubled>\{{{_NAME}\}})\}}|\{{(?P<slot>{_NAME})\}}"
)


class Template:
    r"""``{name}`` is a slot. LaTeX arguments stay as they are, and ``{{name}}`` gives ``{name}``.

    Example:
        >>> print(Template(r"{question} End with \boxed{answer}.").fill({"question": "1 + 1?"}))
        1 + 1? End with \boxed{answer}.
    """

    def __init__(self, text: str, gold: Collection[str] = ()) -> None:
        self.text, self.gold = text, gold
        named = (piece["slot"].strip().lower() for piece in _PIECE.finditer(text) if piece["slot"])
        self.slots = list(dict.fromkeys(named))
        if not self.slots:
            raise RedraftError("The prompt template has no {column} slot.")
        for name in set(self.slots) & set(gold):
            raise RedraftError(
                f"The prompt template would show the model the right answer, in {{{name}}}. For "
                f"those braces as text, write {{{{{name}}}}}."
            )

    def fill(self, fields: Mapping[str, Any]) -> str:
        """The prompt of a row. Raises ValueError if it lacks a slot's column."""

        def value(piece: re.Match[str]) -> str:
            # Doubled braces around a column are a slot in Jinja, and text in str.format.
            name = (piece["doubled"] or "").strip("{ }").lower()
            in_latex = self.text[: piece.start()][-1:].isalpha()
            if name in fields and name not in self.gold and not in_latex:
                raise ValueError(f"the prompt template has {piece[0]}. Write {{{name}}} for a slot")
            if piece["slot"] is None:
                return piece["latex"] or piece["doubled"]
            if (name := piece["slot"].strip().lower()) not in fields:
                raise ValueError(
                    f"the prompt template needs the column '{name}' (found: {', '.join(fields)}). "
                    f"For those braces as text, write {{{piece[0]}}}"
                )
            return str(fields[name])

        return _PIECE.sub(value, self.text)
