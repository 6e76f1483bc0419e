"""Writes that a crash cannot leave half done, and the version that stored things carry."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from redraft.errors import RedraftError


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A temporary path for a file or a new folder, which becomes ``path`` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        for written in temporary.iterdir() if temporary.is_dir() else [temporary]:
            with written.open("rb") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        if temporary.is_dir():
            shutil.rmtree(temporary)
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Replace a file, all at once."""
    with atomically(path) as temporary:
        temporary.write_bytes(content)


def to_json(content: Any) -> str:
    """The text of a JSON file."""
    return json.dumps(content, indent=2, default=str, allow_nan=False) + "\n"


def write_versioned(path: Path, version: int, content: Mapping[str, Any]) -> None:
    """Write the JSON file that describes a run folder, a rollout store or a planner."""
    write_bytes(path, to_json({**content, "format_version": version}).encode())


def read_json(path: Path) -> Any:
    """A JSON file of ours."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError as error:
        raise RedraftError(f"{path} does not exist.") from error
    except (RecursionError, ValueError) as error:
        raise RedraftError(f"{path} is damaged, or was not written by Redraft.") from error


def read_versioned(path: Path, latest: int) -> dict[str, Any]:
    """Read what ``write_versioned`` wrote, and refuse the work of a later release."""
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise RedraftError(f"{path} is damaged, or was not written by Redraft.")
    if content["format_version"] > latest:
        raise RedraftError(
            f"{path} has format version {content['format_version']}, and this release reads up to "
            f"{latest}. Upgrade Redraft."
        )
    return content


def differences(old: Any, new: Any, name: str = "") -> list[str]:
    """One line for each value that differs between two nested mappings."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        keys = dict.fromkeys([*old, *new])
        nested = (differences(old.get(k), new.get(k), f"{name}.{k}".lstrip(".")) for k in keys)
        return [line for lines in nested for line in lines]
    return [] if old == new else [f"{name}: {old!s:.80} -> {new!s:.80}"]
