"""Where curves and metrics go: W&B, a CSV file, or nowhere."""

import sys
import uuid
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger

from redraft.runs.options import Tracking
from redraft.storage import write_bytes

_TABLE_COLUMNS = ["setting", "id", "prompt", "draft", "text", "reward"]
# A user's own words in the config, which like the samples stay on their machine.
_PRIVATE_OPTIONS = ("prompt", "prefill", "system")


def _public(options: Any) -> Any:
    if not isinstance(options, Mapping):
        return options
    return {name: _public(x) for name, x in options.items() if name not in _PRIVATE_OPTIONS}


def _run_id(folder: Path) -> str:
    """The same at every start in a folder, so that a restart continues its W&B run."""
    if not (path := folder / "wandb" / "run-id").exists():
        write_bytes(path, uuid.uuid4().hex[:12].encode())
    return path.read_text("utf-8")


def _start_wandb(tracking: Tracking, folder: Path, config: dict[str, Any]) -> None:
    import wandb
    from wandb.sdk.lib import wbauth

    own = wandb.setup().settings  # From the user's environment and settings files.

    def start(mode: Any) -> None:
        wandb.init(
            project=tracking.project or own.project or "redraft",
            entity=tracking.entity,
            name=tracking.name or own.run_name or folder.name,
            id=own.run_id or _run_id(folder),
            resume=None if mode or own.sweep_id else own.resume or "allow",
            job_type=config["job"],
            dir=folder.absolute(),
            mode=mode,
            config=_public(config),
            allow_val_change=True,
            # The command line, the console and uncommitted changes can all hold a user's text.
            settings=wandb.Settings(
                console="off",
                x_disable_meta=True,
                disable_git=True,
                save_code=False,
                init_timeout=30,
            ),
        )

    if own.mode in ("offline", "dryrun", "disabled"):
        return start(own.mode)
    try:
        # wandb.login would also find the login, but it rewrites the user's settings.
        if wbauth.authenticate_session(host=own.base_url, source="redraft", prompt=False):
            return start(None)
        reason = "no login"
    except wandb.Error as error:
        wandb.teardown()
        reason = str(error).splitlines()[0]
    print(
        f"W&B is offline ({reason}). Upload later with: wandb sync {folder}/wandb/latest-run",
        file=sys.stderr,
    )
    return start("offline")


class Tracker:
    """One W&B run a job, on the first rank."""

    def __init__(
        self, tracking: Tracking, folder: Path, config: dict[str, Any], is_first: bool
    ) -> None:
        self.samples, self.is_first = tracking.samples or 0, is_first
        self.logger: Logger | None = None
        if tracking.kind == "csv":
            self.logger = CSVLogger(folder, name="logs")
        elif tracking.kind == "wandb":
            if is_first:
                _start_wandb(tracking, folder, config)
            self.logger = WandbLogger(save_dir=folder)

    def log(
        self, metrics: Mapping[str, Mapping[str, Any]], rows: Iterable[Mapping[str, Any]] = ()
    ) -> None:
        """Log each value under its name in ``metrics.json``, and its interval beside it."""
        if self.logger is None:
            return
        suffixes = {"value": "", "low": "_low", "high": "_high"}
        flat = {
            name + suffixes[part]: x for name, parts in metrics.items() for part, x in parts.items()
        }
        self.logger.log_metrics({name: value for name, value in flat.items() if value is not None})
        shown = islice(rows, self.samples)
        self.log_table(
            "samples", [{name: row.get(name) for name in _TABLE_COLUMNS} for row in shown]
        )

    def log_table(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Log rows as a table, where the logger has tables."""
        if rows and isinstance(self.logger, WandbLogger):
            names = list(dict.fromkeys(column for row in rows for column in row))
            self.logger.log_table(
                name, names, [[row.get(column) for column in names] for row in rows]
            )

    def close(self, failed: bool) -> None:
        """End the logger's run."""
        if self.logger is not None and self.is_first:
            self.logger.finalize("failed" if failed else "success")
            if isinstance(self.logger, WandbLogger):
                self.logger.experiment.finish(exit_code=int(failed))
