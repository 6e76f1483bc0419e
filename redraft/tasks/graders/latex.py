"""Compare LaTeX answers with math-verify, in a process that can be killed.

A tower of powers can hold SymPy in one C call for hours, where no signal reaches it.
"""

import atexit
import json
import re
import select
import subprocess
import sys
import threading
import warnings
from functools import lru_cache
from typing import IO, Any, cast

from redraft.errors import RedraftError
from redraft.tasks.graders import latex_worker
from redraft.tasks.graders.quantities import plain_digits, uncommitted

SECONDS_PER_ANSWER = 10
_WORDS = re.compile(r"\\(?:text\w*|mbox|mathrm)\{([^{}]*)\}")
_BASE = re.compile(r"_\{?(\d+)\}?$")
_CLOCK = re.compile(r"0?(\d\d?(?::[0-5]\d){1,2})(?:([ap])\.?m\.?)?", re.IGNORECASE)
_PERCENT = re.compile(r"\s*(?:\\?%|(?:\\text\{)?\s*(?:percent|pct)\}?)$")
_E_NOTATION = re.compile(r"(?<![\w.^])(\d+\.?\d*)[eE]\+?(-?)0*(\d+)(?![\w.^])")


class _Comparer:
    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        atexit.register(self._stop)

    def __call__(self, gold: str, answer: str) -> dict[str, Any]:
        """A verdict of ``latex_worker``."""
        with self._lock:
            try:
                process = self._process or self._start()
                print(json.dumps([gold, answer]), file=process.stdin, flush=True)
                replies = cast(IO[str], process.stdout)
                if select.select([replies], [], [], SECONDS_PER_ANSWER)[0]:
                    return json.loads(replies.readline())
            except (BrokenPipeError, json.JSONDecodeError):
                self._stop()
                return {"fault": "its process ended"}
            except BaseException:
                self._stop()  # Its reply would be taken for that of the next question.
                raise
            self._stop()
            return {"meaningless": f"no result in {SECONDS_PER_ANSWER} seconds"}

    def _start(self) -> subprocess.Popen[str]:
        # -P keeps a user's own math.py or json.py in the working folder from being imported.
        command, pipe = [sys.executable, "-P", latex_worker.__file__], subprocess.PIPE
        self._process = process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        )
        if not cast(IO[str], process.stdout).readline():
            raise RedraftError(f"math-verify did not start. Try: python {latex_worker.__file__}")
        return process

    def _stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None


_compare = _Comparer()


def _verified(gold: str, answer: str) -> bool:
    verdict = _compare(gold, answer)
    about = f"{answer[:80]!r} with {gold[:80]!r}"
    if "fault" in verdict:
        raise RedraftError(f"math-verify failed to compare {about} ({verdict['fault']:.200}).")
    if "meaningless" in verdict:
        warnings.warn(
            f"The answer counts as wrong, since there is no comparing {about} "
            f"({verdict['meaningless']:.100}).",
            stacklevel=1,
        )
    return verdict.get("equal", False)


def _readings(latex: str, against: str) -> list[str]:
    """40% can be 0.4, or the 40 of "what percent?". 2e-1 can be 0.2, or Euler's."""
    readings = [_E_NOTATION.sub(r"\1 \\times 10^{\2\3}", latex), latex]
    if _PERCENT.search(latex):
        number = _PERCENT.sub("", latex)
        readings = [number] if _PERCENT.search(against) else [number, rf"\frac{{{number}}}{{100}}"]
    return list(dict.fromkeys(readings))


@lru_cache(maxsize=4096)
def equivalent(gold: str, answer: str) -> bool:
    """Whether two expressions have the same value."""
    gold, answer = plain_digits(gold), plain_digits(answer)
    meant, said = (re.sub(r"\s|\\[ ,!]", "", _WORDS.sub(r"\1", side)) for side in (gold, answer))
    if said == meant:
        return True
    if meant.isalpha() and len(meant) > 2:  # As a product of letters, any anagram would pass.
        return said.lower() == meant.lower()
    if right := _CLOCK.fullmatch(meant.lower()):  # A time, or a ratio that needs no reducing.
        time = _CLOCK.fullmatch(re.sub(r"\\d?frac\{(\d+)\}\{(\d+)\}", r"\1:\2", said).lower())
        return bool(time and time[1] == right[1] and len({time[2], right[2]} - {None}) < 2)
    bases = {match[1] for side in (said, meant) if (match := _BASE.search(side))}
    if len(bases) > 1 or (uncommitted(answer) and not uncommitted(gold) and "\\ne" not in answer):
        return False
    return any(_verified(g, a) for g in _readings(gold, answer) for a in _readings(answer, gold))
