"""A value that knows where in its file it stands."""

from collections.abc import Callable
from typing import Self


class Located(str):
    """``span`` is in the file's text with plain line ends. ``spell`` writes a value for there."""

    span: tuple[int, int]
    spell: Callable[[str], str]

    @classmethod
    def at(cls, value: str, span: tuple[int, int], spell: Callable[[str], str]) -> Self:
        located = cls(value)
        located.span, located.spell = span, spell
        return located
