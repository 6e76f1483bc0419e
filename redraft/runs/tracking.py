"""Where curves and metrics go: W&B, a CSV file, or nowhere."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger
from requests.utils import get_netrc_auth

from redraft.runs.options import Tracking

_TABLE_COLUMNS = ["setting", "id", "prompt", "draft", "text", "reward"]
# A user's own words in the config, which like the samples stay on their machine.
_PRIVATE_OPTIONS = ("prompt", "prefill")


def _logged_in() -> bool:
    host = os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")
    keys = ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE")
    return any(map(os.environ.get, keys)) or get_netrc_auth(host) is not None


def _start_wandb(tracking: Tracking, folder: Path, config: dict[str, Any]) -> None:
    import wandb

    def start(mode: Any) -> None:
        task = {
            name: value for name, value in config["task"].items() if name not in _PRIVATE_OPTIONS
        }
        wandb.init(
            project=tracking.project,
            entity=tracking.entity,
            name=tracking.name or folder.name,
            job_type=config["job"],
            dir=folder,
            mode=mode,
            config=config | {"task": task},
            # The command line, the console and uncommitted changes can all hold a user's text.
            settings=wandb.Settings(
                console="off",
                x_disable_meta=True,
                disable_git=True,
                save_code=False,
                init_timeout=30,
            ),
        )

    mode, reason = os.environ.get("WANDB_MODE"), "no login"
    if mode in ("offline", "dryrun", "disabled"):
        return start(mode)
    if _logged_in():
        try:
            return start(None)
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
