"""A JSONL file that many processes fill, a batch at a time, and that survives any crash."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from redraft.errors import RedraftError
from redraft.records import Record
from redraft.storage import atomically

Line = dict[str, Any]


def row_key(id_: str, setting: str | None = None) -> str:
    """What makes a row unique: its id, and in a study also its setting."""
    return id_ if setting is None else f"{setting}\n{id_}"


def _row(line: bytes, path: Path) -> Line:
    with suppress(ValueError, RecursionError):
        if isinstance(row := json.loads(line), dict) and "id" in row:
            return row
    cure = "Delete that line" if line.endswith(b"\n") else "It was cut short"
    raise RedraftError(
        f"{path} is damaged: it holds a line that is not a record. {cure}, and the run's command "
        "makes what is missing again."
    )


def _key(line: bytes, path: Path) -> str:
    row = _row(line, path)
    return row_key(row["id"], row.get("setting"))


class Journal:
    """Each writer appends to a part of its own. ``merge`` turns the parts into ``path``.

    A blank line ends each batch, so a batch that a crash tore is not read at all.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._parts = self.path.with_name(f".{self.path.stem}.parts")
        self._own_part: Path | None = None

    def append(self, results: Sequence[Line | Record]) -> None:
        """Store a batch, all of it or none."""
        # A part is never continued after a failed write, which may have left half a line.
        part, self._own_part = self._own_part or self._parts / f"{uuid.uuid4().hex}.jsonl", None
        part.parent.mkdir(parents=True, exist_ok=True)
        rows = (result.to_row() if isinstance(result, Record) else result for result in results)
        lines = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        with part.open("ab") as file:
            file.write(lines.encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self._own_part = part

    def _stored(self) -> Iterator[tuple[str, Path, int]]:
        """The key, file and offset of every whole row."""
        merged: set[str] = set()
        for path in [self.path] * self.path.exists() + sorted(self._parts.glob("*.jsonl")):
            batch: list[tuple[bytes, int]] = []
            offset = 0
            with path.open("rb") as file:
                for line in file:
                    if line != b"\n" and line.endswith(b"\n"):
                        batch.append((line, offset))
                    offset += len(line)
                    if line == b"\n" or path == self.path:
                        for key, start in ((_key(row, path), start) for row, start in batch):
                            # Parts outlive their merge if a crash comes before they are deleted.
                            if path == self.path or key not in merged:
                                yield key, path, start
                            if path == self.path:
                                merged.add(key)
                        batch.clear()

    def keys(self) -> set[str]:
        """The rows that need no more work."""
        return {key for key, _, _ in self._stored()}

    def merge(self, keys: Iterable[str]) -> None:
        """Write ``path`` with just these rows, in order. A gap or a duplicate is an error."""
        places: dict[str, tuple[Path, int]] = {}
        for key, path, offset in self._stored():
            if key in places:
                raise RedraftError(f"{self.path}: the record {key!r} was written twice.")
            places[key] = path, offset
        try:
            order = [places.pop(key) for key in keys]
        except KeyError as error:
            raise RedraftError(
                f"{self.path}: the record {error} is missing. Do all ranks share this folder?"
            ) from error
        if places:
            raise RedraftError(
                f"{self.path}: the record {next(iter(places))!r} is not of this run."
            )
        if not self.path.exists() or any(path != self.path for path, _ in order):
            with atomically(self.path) as temporary, ExitStack() as stack:
                merged = stack.enter_context(temporary.open("wb"))
                files = {p: stack.enter_context(p.open("rb")) for p in {p for p, _ in order}}
                for path, offset in order:
                    files[path].seek(offset)
                    merged.write(files[path].readline())
        shutil.rmtree(self._parts, ignore_errors=True)

    def clear(self) -> None:
        """Delete all rows."""
        self.path.unlink(missing_ok=True)
        shutil.rmtree(self._parts, ignore_errors=True)

    def __iter__(self) -> Iterator[Line]:
        return (row for _, row in self.located())

    def located(self) -> Iterator[tuple[int, Line]]:
        """Stream the merged rows, each with the offset in the file."""
        offset = 0
        with self.path.open("rb") as file:
            for line in file:
                yield offset, _row(line, self.path)
                offset += len(line)


class StoredRecords(Sequence[Record]):
    """Records of a merged journal, which are read when they are asked for.

    Args:
        places: each record's offset, and whether to give it as it was before correction.
    """

    def __init__(self, journal: Journal, places: Sequence[tuple[int, bool]]) -> None:
        self.path, self.places = journal.path, places

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: Any) -> Any:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Record]:
        records = []
        with self.path.open("rb") as file:
            for offset, as_draft in (self.places[index] for index in indices):
                file.seek(offset)
                record = Record.from_row(json.loads(file.readline()))
                records.append(record.as_draft() if as_draft else record)
        return records
