"""Open text: drafts to mend, prompts to continue, or a user's own task with its own reward."""

from collections.abc import Iterator
from itertools import count
from typing import Any, ClassVar

from redraft.tasks.base import Split, Task
from redraft.tasks.files.rows import Row
from redraft.tasks.files.sources import generated


class Text(Task):
    """Prompts, drafts or both, with no reward unless the user gives one."""

    default_sizes: ClassVar = {"train": 256, "validation": 16, "test": 16}
    has_grader = False
    gold: ClassVar = ()

    def source(self, split: Split) -> Iterator[Row]:
        name = "" if split == "test" else f"{split}-"
        return generated({"id": f"{name}{number}", "prompt": ""} for number in count(1))

    def parse(self, row: dict[str, Any]) -> dict[str, Any]:
        if self.has_own_template:
            return row
        if not {"prompt", "draft", "infill", "suffix"} & row.keys() and row.keys() != {"id"}:
            raise ValueError(f"the column 'draft' or 'prompt' is missing (found: {', '.join(row)})")
        return {"prompt": "", **row}
