"""The one exception that the command line prints without a traceback."""

import difflib
from collections.abc import Iterable


class RedraftError(Exception):
    """A problem that the user can fix. The message names the cause."""


def no_such_option(name: str, known: Iterable[str]) -> RedraftError:
    """The error for a mistyped option, with the closest of those that there are."""
    close = difflib.get_close_matches(name, list(known), n=1, cutoff=0.75)
    advice = f"Did you mean {close[0]}?" if close else "Add --show to see the options."
    return RedraftError(f"There is no option '{name}' with these groups. {advice}")
