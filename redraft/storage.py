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

FORMAT_VERSION = 1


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
    with atomically(path) as temporary:
        temporary.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, default=str, allow_nan=False) + "\n")


def write_versioned(path: Path, content: Mapping[str, Any]) -> None:
    """Write the JSON file that describes a run folder, a rollout store or a planner."""
    write_json(path, {"format_version": FORMAT_VERSION, **content})


def read_versioned(path: Path) -> dict[str, Any]:
    """Read what ``write_versioned`` wrote, and refuse the work of a later release."""
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
    except FileNotFoundError as error:
        raise RedraftError(f"{path} does not exist.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise RedraftError(f"{path} is damaged, or was not written by Redraft.") from error
    if version != FORMAT_VERSION:
        raise RedraftError(
            f"{path} has format version {version}, and this release reads {FORMAT_VERSION}. "
            "Upgrade Redraft."
        )
    return content


def differences(old: Any, new: Any, name: str = "") -> list[str]:
    """One line for each value that differs between two nested mappings."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        keys = dict.fromkeys([*old, *new])
        nested = (differences(old.get(k), new.get(k), f"{name}.{k}".lstrip(".")) for k in keys)
        return [line for lines in nested for line in lines]
    return [] if old == new else [f"{name}: {old!s:.80} -> {new!s:.80}"]
