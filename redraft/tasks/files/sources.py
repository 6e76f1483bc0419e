"""Rows for a task that is given no file."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from redraft.errors import RedraftError
from redraft.tasks.files.rows import Row


def generated(rows: Iterable[dict[str, Any]]) -> Iterator[Row]:
    """Rows that come from no file."""
    return (Row(f"generated problem {number}", row) for number, row in enumerate(rows, 1))


def hub_file(dataset: str, name: str) -> Path:
    """One file of a data set on the Hugging Face Hub."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(dataset, name, repo_type="dataset"))
    except Exception as error:  # The Hub client raises HTTP and OS errors alike.
        raise RedraftError(
            f"The Hugging Face Hub did not serve the data set {dataset}: "
            f"{str(error).strip().splitlines()[0]} Give a local file with task.path."
        ) from error
