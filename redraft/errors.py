"""The one exception that the command line prints without a traceback."""

import difflib
import re
from collections.abc import Iterable


def printable(text: str) -> str:
    """With control characters spelled out, so that a user's text cannot drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)


class RedraftError(Exception):
    """A problem that the user can fix. The message names the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


def no_such_option(name: str, known: Iterable[str]) -> RedraftError:
    """The error for a mistyped option, with the closest of those that there are."""
    close = difflib.get_close_matches(name, list(known), n=1, cutoff=0.75)
    advice = f"Did you mean {close[0]}?" if close else "Add --show to see the options."
    return RedraftError(f"There is no option '{name}' with these groups. {advice}")
