"""What every job starts with: its ranks, its run folder and its logger."""

import os
import sys
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
import yaml

from redraft.backbones.cpu import keep_freed_memory
from redraft.errors import RedraftError
from redraft.hashing import digest
from redraft.runs.folder import RunFolder
from redraft.runs.options import Options
from redraft.runs.ranks import Ranks
from redraft.runs.tracking import Tracker
from redraft.runs.watchdog import Watchdog, launching


@dataclass(frozen=True)
class Run:
    """A job that has started."""

    ranks: Ranks
    folder: RunFolder
    tracker: Tracker


class Work(NamedTuple):
    """What a job is about to do, for its first line."""

    dtype: str
    examples: str

    def after(self, words: str) -> "Work":
        """With ``words`` before the examples."""
        return self._replace(examples=f"{words}, {self.examples}")


def _announce(job: str, work: Work, ranks: Ranks) -> None:
    doing = {"evaluate": "Evaluating", "study": "Running a study"}.get(job, f"Training a {job}")
    device = ranks.device.type
    if device == "cuda":
        device += f" ({torch.cuda.get_device_name(ranks.device)})"
    precision = ranks.options.more.get("precision")
    dtype = f"{work.dtype} with trainer.precision={precision}" if precision else work.dtype
    count = f"{ranks.count} rank{'s' * (ranks.count > 1)}"
    print(f"{doing} on {device}, {dtype}, {count}: {work.examples}.", flush=True)


@contextmanager
def start(
    options: Options, manifest: Mapping[str, Any], config: dict[str, Any], work: Work
) -> Iterator[Run]:
    """Launch the ranks and claim the run folder. ``config`` is only written down and logged.

    ``manifest["settings"]`` is the identity of the run's texts. The default folder is named after
    it, so that running a command again continues it.
    """
    name = f"{config['job']}-{digest(manifest['settings'])[:10]}"
    folder = RunFolder((options.run_dir or Path("runs", name)).expanduser())
    keep_freed_memory()
    with launching():
        ranks = Ranks(options.trainer)
    watchdog = Watchdog(folder.path, ranks.rank, ranks.count, prints=ranks.leads_node)

    def claim() -> str | None:
        try:
            watchdog.lock()
            text = yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True)
            folder.claim({**manifest, "device": ranks.device.type}, text)
        except (RedraftError, OSError) as error:
            return str(error)
        return None

    if refusal := ranks.on_first(claim):
        watchdog.leave()
        if watchdog.prints:
            raise RedraftError(refusal)
        sys.exit(0)  # With an error code, the launcher would kill the rank that explains.
    with _guarded(watchdog):
        if ranks.rank:
            watchdog.lock()
        ranks.fabric.barrier()
        watchdog.start()
        if ranks.rank == 0:
            _announce(config["job"], work, ranks)
        tracker = Tracker(options.logger, folder.path, config, is_first=ranks.rank == 0)
        try:
            yield Run(ranks, folder, tracker)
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
        if watchdog.prints:
            print(f"error: {cause}", file=sys.stderr, flush=True)
        watchdog.leave(cause)
        time.sleep(0 if watchdog.prints else 1)  # Time for the first rank to print the cause.
        os._exit(1)  # An orderly exit would wait for the peers.
    finally:
        watchdog.leave()
