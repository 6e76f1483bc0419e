"""Compare LaTeX answers with math-verify, in a process that can be killed.

A tower of powers can hold SymPy in one C call for hours, where no signal reaches it.
"""

import atexit
import json
import select
import subprocess
import sys
import threading
from functools import lru_cache
from typing import IO, cast

from redraft.errors import RedraftError

SECONDS_PER_ANSWER = 10
_WORKER = """
import json, logging, sys
from math_verify import parse, verify
logging.disable()
print(json.dumps(True), flush=True)
for line in sys.stdin:
    gold, answer = (parse("$\\\\boxed{" + side + "}$") for side in json.loads(line))
    print(json.dumps(verify(gold, answer)), flush=True)
"""


class _Comparer:
    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        atexit.register(self._stop)

    def __call__(self, gold: str, answer: str) -> bool:
        with self._lock:
            process = self._process or self._start()
            print(json.dumps([gold, answer]), file=process.stdin, flush=True)
            replies = cast(IO[str], process.stdout)
            ready, _, _ = select.select([replies], [], [], SECONDS_PER_ANSWER)
            if not (reply := replies.readline() if ready else ""):
                self._stop()
            return reply.strip() == "true"

    def _start(self) -> subprocess.Popen[str]:
        # -P keeps a user's own math.py or json.py in the working folder from being imported.
        command, pipe = [sys.executable, "-P", "-c", _WORKER], subprocess.PIPE
        process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        )
        if not cast(IO[str], process.stdout).readline():
            raise RedraftError("math-verify did not start. Try: python -c 'import math_verify'")
        self._process = process
        return process

    def _stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None


_compare = _Comparer()


@lru_cache(maxsize=4096)
def equivalent(gold: str, answer: str) -> bool:
    """Whether two expressions have the same value. One that takes too long to tell does not."""
    return _compare(gold, answer)
