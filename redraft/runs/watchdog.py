"""Keep a run folder to one job, and end that job promptly when any of its ranks dies.

Each rank holds a lock on a file of its own. The system frees it however the process ends, on
any node, so a free lock whose file does not say "done" is a dead rank. Some file systems keep locks
to one node. There, a rank on another node is known to live by the time stamp of its file.
"""

import fcntl
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from redraft.errors import RedraftError

_DONE = "done"
_POLL_SECONDS = 0.25
_BEAT_SECONDS, SILENT_SECONDS = 5, 600
_PARENT = "REDRAFT_FIRST_RANK_PID"


def _try_lock(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _last_words(path: Path) -> str | None:
    """What a rank left in its file; None while it lives."""
    with path.open() as file:
        return file.read() if _try_lock(file, fcntl.LOCK_SH) else None


def _exit_when(trouble: Callable[[], str | None]) -> None:
    def watch() -> None:
        while (message := trouble()) is None:
            time.sleep(_POLL_SECONDS)
        with suppress(OSError):
            print(message, end="", file=sys.stderr, flush=True)
        os._exit(1)  # The main thread may be stuck in a collective that will never return.

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def launching() -> Iterator[None]:
    """Make the ranks that Lightning starts end with their parent, even before they have met it."""
    if parent := os.environ.pop(_PARENT, None):
        _exit_when(lambda: None if str(os.getppid()) == parent else "")
    os.environ[_PARENT] = str(os.getpid())
    try:
        yield
    finally:
        del os.environ[_PARENT]


class Watchdog:
    """One rank's lock, and its watch on the others. One rank of each node ``prints`` errors."""

    def __init__(self, run_dir: Path, rank: int, world_size: int, prints: bool) -> None:
        self.folder, self.rank, self.prints = run_dir / ".ranks", rank, prints
        self.peers = [peer for peer in range(world_size) if peer != rank]
        self.file: IO[str] | None = None
        # For each peer whose lock cannot be seen: its file's last time stamp, and when it was new.
        self._beats: dict[int, tuple[float, float]] = {}
        self._last_beat = time.monotonic()

    def lock(self) -> None:
        """Take this rank's place. Rank 0 also makes sure that no earlier job is still here."""
        self.folder.mkdir(parents=True, exist_ok=True)
        file = (own := self.folder / str(self.rank)).open("a")
        others = [path for path in self.folder.iterdir() if path != own and self.rank == 0]
        # The ranks of a job that has just died take a moment to notice.
        for _ in range(8):
            if _try_lock(file, fcntl.LOCK_EX) and None not in map(_last_words, others):
                file.truncate(0)
                self.file = file
                return
            time.sleep(_POLL_SECONDS)
        file.close()
        raise RedraftError(
            f"Another process is writing to {self.folder.parent}. Wait, or choose another run_dir."
        )

    def _news(self, peer: int) -> str | None:
        """What a peer left in its file; None while it lives."""
        path = self.folder / str(peer)
        if peer not in self._beats:
            return _last_words(path)
        if words := path.read_text():
            return words
        if (stamp := path.stat().st_mtime) != self._beats[peer][0]:
            self._beats[peer] = stamp, time.monotonic()
        return "" if time.monotonic() - self._beats[peer][1] > SILENT_SECONDS else None

    def casualty(self) -> str | None:
        """What became of a peer that has died, if one has."""
        if self._beats and time.monotonic() - self._last_beat > _BEAT_SECONDS:
            self._last_beat = time.monotonic()
            with suppress(OSError):
                os.utime(self.folder / str(self.rank))
        for peer in self.peers if self.file else ():
            if (words := self._news(peer)) not in (None, _DONE):
                cause = words or "it was killed, perhaps for lack of memory."
                return f"error: rank {peer} stopped: {cause}\nRun the same command to go on.\n"
        return None

    def meet(self) -> None:
        """Call it while all ranks hold their locks: one that looks free then is not shared."""
        unseen = (p for p in self.peers if _last_words(self.folder / str(p)) is not None)
        self._beats = dict.fromkeys(unseen, (0.0, time.monotonic()))

    def start(self) -> None:
        """Watch the peers."""
        self.meet()
        if self.peers:
            _exit_when(lambda: (news := self.casualty()) and (news if self.prints else ""))

    def leave(self, cause: str = _DONE) -> None:
        """Free the lock, and leave the peers the cause."""
        file, self.file = self.file, None
        if file:
            with suppress(OSError), file:
                file.write(cause)
