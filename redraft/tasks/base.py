"""A task is examples with stable ids, and a reward in [0, 1] for an answer."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields as fields_of
from dataclasses import replace
from functools import cached_property
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import PositiveInt

from redraft.errors import RedraftError
from redraft.hashing import seed_from
from redraft.plugins import pluggable, resolve
from redraft.records import Record
from redraft.settings import settings
from redraft.tasks import template
from redraft.tasks.example import Example, content_key
from redraft.tasks.files.delimited import EMPTY_CELL
from redraft.tasks.files.rows import Row, read_rows, read_text

Split = Literal["train", "test"]
MAX_EXAMPLES = 5_000_000
_SPREADSHEET_ERROR = re.compile(r"#(?:[A-Z/0]+[!?]|N/A)")


@settings
class Task:
    """Reads examples from ``path``, or from the task's own source where there is no file.

    Attributes:
        train_path, train_limit: ``path`` and ``limit`` for a planner's training prompts.
        prompt, prompt_file: a template in place of the task's, with ``{column}`` slots.
        reward: a plug-in, ``(text, row) -> float``, in place of the task's.
        prefill: the start of every reply.
        seed: for generated problems. The run's seed leaves them alone.
    """

    path: Path | None = None
    limit: PositiveInt | None = None
    train_path: Path | None = None
    train_limit: PositiveInt | None = None
    prompt: str | None = None
    prompt_file: Path | None = None
    prefill: str | None = None
    reward: Annotated[Any, pluggable("task.reward", {})] | None = None
    seed: int = 0

    # Each required column, with the other names that public data sets give it.
    columns: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    default_prompt: ClassVar[str] = "{prompt}"
    default_prefill: ClassVar[str] = ""
    # How many problems a generator makes when there is no limit.
    default_sizes: ClassVar[Mapping[Split, int]] = {}
    has_grader: ClassVar[bool] = True
    gives_partial_credit: ClassVar[bool] = False

    def source(self, split: Split) -> Iterator[Row]:
        """The rows to use where the user gives no file."""
        raise NotImplementedError

    def parse(self, row: dict[str, Any]) -> dict[str, Any]:
        """The checked values of a row's columns. Raises ValueError with the cause."""
        return row

    def grade(self, text: str, row: Mapping[str, Any]) -> float:
        """The task's own reward for an answer."""
        raise NotImplementedError

    @property
    def is_graded(self) -> bool:
        """Whether answers get a reward."""
        return self.has_grader or self.reward is not None

    def rewards(self, examples: Sequence[Example], texts: Sequence[str]) -> list[float]:
        """The reward of each answer."""
        grade, rewards = resolve(self.reward, {}) or self.grade, []
        for example, text in zip(examples, texts, strict=True):
            try:
                reward = grade(text, example.fields)
            except Exception as error:  # A user's function may raise anything.
                raise RedraftError(
                    f"The reward failed on example {example.id}: {error!r}"
                ) from error
            if not isinstance(reward, Real) or not 0 <= float(reward) <= 1:
                raise RedraftError(
                    f"The reward of example {example.id} is {reward!r}, not a number in [0, 1]."
                )
            rewards.append(float(reward))
        return rewards

    def graded(self, examples: Sequence[Example], records: Sequence[Record]) -> list[Record]:
        """The records with the rewards of their drafts and texts, or with none if ungraded."""
        results = []
        for example, record in zip(examples, records, strict=True):
            texts = list(dict.fromkeys([record.draft, record.text]))
            rewards = self.rewards([example] * len(texts), texts) if self.is_graded else [None]
            results.append(replace(record, draft_reward=rewards[0], reward=rewards[-1]))
        return results

    @property
    def grader(self) -> Any:
        """What decides an answer's reward, for ``identify``: the plug-in, or the task's class."""
        if self.reward is not None or not self.has_grader:
            return self.reward
        own = {f.name for f in fields_of(self)} - {f.name for f in fields_of(Task)}
        return {"_target_": type(self), **{name: getattr(self, name) for name in own}}

    def examples(self, split: Split = "test") -> list[Example]:
        """The checked examples of a split, in input order."""
        path = self.path if split == "test" else self.train_path
        limit = self.limit if split == "test" else self.train_limit or self.limit
        if (limit or 0) > MAX_EXAMPLES:
            raise RedraftError(f"task.limit is over the limit of {MAX_EXAMPLES:,} examples.")
        if path is None:
            return self._build(islice(self.source(split), limit or self.default_sizes.get(split)))
        return self._build(islice(self.read(path.expanduser()), limit))

    def train_and_test(self) -> tuple[list[Example], list[Example]]:
        """Both splits, with no prompt in common. Of a lone ``path``, a fifth is for testing."""
        if self.path is not None and self.train_path is None:
            every = self.examples()
            groups = sorted({e.prompt or e.key for e in every}, key=seed_from)
            held_out = set(groups[::5])
            test = [e for e in every if (e.prompt or e.key) in held_out]
            train = [e for e in every if (e.prompt or e.key) not in held_out][: self.train_limit]
        else:
            train, test = self.examples("train"), self.examples("test")
        prompts = {example.prompt for example in test if example.prompt}
        train = [example for example in train if example.prompt not in prompts]
        return [replace(e, draft=None) for e in train], [replace(e, draft=None) for e in test]

    def read(self, path: Path) -> Iterator[Row]:
        """The rows of a file whose header holds a column of this task."""
        aliases = (alias for aliases in self.columns.values() for alias in aliases)
        return read_rows(
            path,
            {"id", "prompt", "draft", *self.columns, *aliases, *template.slots(self._template)},
        )

    @property
    def _own_template(self) -> bool:
        return self.prompt is not None or self.prompt_file is not None

    @cached_property
    def _template(self) -> str:
        if self.prompt_file is not None:
            return read_text(self.prompt_file).removesuffix("\n")
        return self.default_prompt if self.prompt is None else self.prompt

    def _build(self, rows: Iterable[Row]) -> list[Example]:
        examples: list[Example] = []
        places: dict[str, str] = {}
        repeats: Counter[str] = Counter()
        for row in rows:
            try:
                fields = self.parse(self._with_columns(row.fields))
                prompt = template.fill(self._template, fields)
                draft = self._draft(row.fields.get("draft"), prompt)
            except (ValueError, TypeError) as error:
                raise RedraftError(f"{row.place}: {error}.") from error
            id_ = key = str(row.fields.get("id", "")).strip()
            if not id_:
                id_, key = str(len(examples) + 1), content_key(repeats, prompt, draft)
            if id_ in places:
                raise RedraftError(
                    f"{row.place}: duplicate id '{id_}', first used at {places[id_]}."
                )
            if len(examples) == MAX_EXAMPLES:
                raise RedraftError(f"{row.place}: over the limit of {MAX_EXAMPLES:,} examples.")
            places[id_] = row.place.rpartition(", ")[2]
            prefill = self.default_prefill if self.prefill is None else self.prefill
            # A built-in grader reads only its own columns; a user's may read any.
            kept = (
                {**row.fields, **fields}
                if self.reward
                else {name: fields[name] for name in self.columns}
            )
            examples.append(Example(id_, key, prompt, prefill, draft, kept))
        return examples

    def _draft(self, draft: Any, prompt: str) -> str | None:
        if draft is EMPTY_CELL and prompt:
            if self.is_graded:
                raise ValueError(
                    "the 'draft' cell is empty, which could mean an empty answer or one to "
                    "generate. "
                    "Fill it in, or use JSONL, where an empty draft and no draft differ"
                )
            return None
        if draft is not None and not isinstance(draft, str):
            raise ValueError(f"'draft' should be text, not {type(draft).__name__}")
        return draft

    def _with_columns(self, fields: dict[str, Any]) -> dict[str, Any]:
        found = dict(fields)
        for name, aliases in self.columns.items():
            values = [fields[n] for n in (name, *aliases) if str(fields.get(n, "")).strip()]
            if not values:
                raise ValueError(
                    f"the column '{name}' is missing or empty (found: {', '.join(fields)})"
                )
            if _SPREADSHEET_ERROR.fullmatch(str(values[0])):
                raise ValueError(f"'{name}' holds the spreadsheet error {values[0]}")
            found[name] = values[0].strip() if isinstance(values[0], str) else values[0]
        return found
