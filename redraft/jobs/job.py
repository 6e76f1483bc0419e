"""What every job starts with: its ranks, its run folder and its logger."""

import os
import sys
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from redraft.config import Config, to_yaml
from redraft.cpu import keep_freed_memory
from redraft.errors import RedraftError
from redraft.hashing import digest
from redraft.jobs.ranks import Hardware, Ranks
from redraft.jobs.tracking import Tracker, Tracking
from redraft.jobs.watchdog import Watchdog, launching
from redraft.runs import RunFolder
from redraft.settings import checked, settings


@settings
class Options:
    """The options that every job has."""

    seed: NonNegativeInt
    batch_size: PositiveInt | None
    run_dir: Path | None
    cache_dir: Path
    trainer: Hardware
    logger: Tracking

    @classmethod
    def of(cls, config: Config) -> "Options":
        with checked():
            return cls(**{name: config[name] for name in cls.__annotations__})


@dataclass(frozen=True)
class Job:
    options: Options
    ranks: Ranks
    folder: RunFolder
    tracker: Tracker

    def say(self, message: str) -> None:
        if self.ranks.rank == 0:
            print(message, file=sys.stderr)


@contextmanager
def start(config: Config, manifest: Mapping[str, Any]) -> Iterator[Job]:
    """Launch the ranks and claim the run folder.

    ``manifest["settings"]`` is all that decides the results. The default folder is named after
    it, so that running a command again continues it.
    """
    options = Options.of(config)
    name = f"{config['job']}-{digest(manifest['settings'], manifest.get('scorers'))[:10]}"
    folder = RunFolder((options.run_dir or Path("runs", name)).expanduser())
    keep_freed_memory()
    with launching():
        ranks = Ranks(options.trainer)
    watchdog = Watchdog(folder.path, ranks.rank, ranks.count, speaks=ranks.fabric.local_rank == 0)

    def claim() -> str | None:
        try:
            watchdog.lock()
            folder.claim({**manifest, "device": ranks.device.type}, to_yaml(config))
        except (RedraftError, OSError) as error:
            return str(error)
        return None

    if refusal := ranks.on_first(claim):
        watchdog.leave()
        if watchdog.speaks:
            raise RedraftError(refusal)
        sys.exit(0)  # With an error code, the launcher would kill the rank that explains.
    with _guarded(watchdog):
        if ranks.rank:
            watchdog.lock()
        ranks.fabric.barrier()
        watchdog.start()
        tracker = Tracker(options.logger, folder.path, config, is_first=ranks.rank == 0)
        try:
            yield Job(options, ranks, folder, tracker)
        except BaseException:
            if ranks.count == 1:
                with suppress(OSError):
                    tracker.close(failed=True)
            raise
        tracker.close(failed=False)
        ranks.fabric.barrier()


@contextmanager
def _guarded(watchdog: Watchdog) -> Iterator[None]:
    """Tell the other ranks how this one ends."""
    try:
        yield
    except BaseException as error:
        if not watchdog.peers:
            raise
        if not isinstance(error, RedraftError | OSError | KeyboardInterrupt | SystemExit):
            # A collective fails when a peer dies. The watchdog is about to report the real cause.
            time.sleep(1)
            traceback.print_exc()
        cause = str(error) if isinstance(error, Exception) else "it was interrupted."
        if watchdog.speaks:
            print(f"error: {cause}", file=sys.stderr, flush=True)
        watchdog.leave(cause)
        time.sleep(0 if watchdog.speaks else 1)  # Time for the first rank to print the cause.
        os._exit(1)  # An orderly exit would wait for the peers.
    finally:
        watchdog.leave()
