"""Call a reward function that may raise, exit, hang or return anything."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

from redraft.errors import RedraftError
from redraft.tasks.example import Example


class _Overdue(BaseException):
    """No ``except Exception`` in a reward can swallow it."""


@contextmanager
def _within(seconds: float | None) -> Iterator[None]:
    if seconds is None or threading.current_thread() is not threading.main_thread():
        yield  # Signals reach the main thread alone.
        return

    def ring(*_: Any) -> None:
        raise _Overdue

    handler = signal.signal(signal.SIGALRM, ring)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


def reward_of(
    grade: Callable[[str, Mapping[str, Any]], Any],
    example: Example,
    text: str,
    seconds: float | None,
) -> float:
    """``grade``'s reward for a text, as a number in [0, 1]. Anything else is an error."""
    try:
        with _within(seconds):
            reward = grade(text, example.fields)
    except _Overdue:
        raise RedraftError(
            f"The reward took over {seconds:g} seconds on example {example.id}. If it needs that "
            "long, raise task.reward_timeout."
        ) from None
    except (Exception, SystemExit) as error:
        cause = error if isinstance(error, RedraftError) else repr(error)
        raise RedraftError(f"The reward failed on example {example.id}: {cause}") from error
    number = reward.item() if getattr(reward, "shape", None) == () else reward
    if not isinstance(number, Real) or not 0 <= float(number) <= 1:
        raise RedraftError(
            f"The reward of example {example.id} is {reward!r:.60}, not a number in [0, 1]."
        )
    return float(number)
