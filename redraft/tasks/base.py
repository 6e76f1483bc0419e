"""A task is examples with stable ids, and a reward in [0, 1] for an answer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, replace
from dataclasses import fields as fields_of
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from redraft.errors import RedraftError
from redraft.hashing import seed_from
from redraft.plugins import pluggable, resolve
from redraft.records import Infill, Record
from redraft.settings import settings
from redraft.tasks import columns
from redraft.tasks.builder import MAX_EXAMPLES, ExampleBuilder, Shot
from redraft.tasks.example import Example, checked_infill
from redraft.tasks.files.rewriting import rewritten
from redraft.tasks.files.rows import Row, read_rows, read_text
from redraft.tasks.rewards import reward_of
from redraft.tasks.template import Template

Split = Literal["train", "validation", "test"]


def _set_aside(examples: Sequence[Example], salt: str = "") -> tuple[list[Example], list[Example]]:
    """The examples of four fifths of the prompts, and those of the other fifth."""
    prompts = {example.prompt or example.key for example in examples}
    fifth = set(sorted(prompts, key=lambda prompt: seed_from(prompt + salt))[::5])
    parts: tuple[list[Example], list[Example]] = [], []
    for example in examples:
        parts[(example.prompt or example.key) in fifth].append(example)
    return parts


@settings
class Task:
    """Reads examples from ``path``, or from the task's own source where there is no file.

    Attributes:
        train_path, train_limit: ``path`` and ``limit`` for a planner's training prompts.
        split: the examples to score. None is the test set, or all of ``path``.
        columns: the file's own name for any of our columns. None hides one.
        paragraphs: whether a row of a .txt or .md file is a paragraph or a Markdown block, and not
            a line. None is true for ``correction=careful``.
        prompt, prompt_file: a template in place of the task's, with ``{column}`` slots.
        fewshot: so many training problems, with their answers, go before each prompt.
        reward: a plug-in, ``(text, row) -> float``, in place of the task's.
        reward_timeout: the seconds that the plug-in may take for one answer.
        prefill: the start of every reply.
        seed: for generated problems. The run's seed leaves them alone.
    """

    path: Path | None = None
    limit: PositiveInt | None = None
    train_path: Path | None = None
    train_limit: PositiveInt | None = None
    split: Split | None = None
    columns: dict[str, str | None] = field(default_factory=dict, hash=False)
    paragraphs: bool | None = None
    prompt: str | None = None
    prompt_file: Path | None = None
    prefill: str | None = None
    fewshot: Annotated[int, Field(ge=0, le=256)] = 0
    reward: Annotated[Any, pluggable("task.reward", {})] | None = None
    reward_timeout: PositiveFloat = 60
    seed: int = 0

    # Each required column, with the other names that public data sets give it.
    required: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # The columns that give the answer away.
    gold: ClassVar[tuple[str, ...]] = ("answer", "solution")
    default_prompt: ClassVar[str] = "{prompt}"
    default_prefill: ClassVar[str] = ""
    # How many problems a generator makes when there is no limit.
    default_sizes: ClassVar[Mapping[Split, int]] = {}
    # The only characters of its texts, if a backbone for it needs no others.
    alphabet: ClassVar[str] = ""
    has_grader: ClassVar[bool] = True
    gives_partial_credit: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.prompt is not None and self.prompt_file is not None:
            raise RedraftError("Give task.prompt or task.prompt_file, not both.")

    def source(self, split: Split) -> Iterator[Row]:
        """The rows to use where the user gives no file."""
        raise NotImplementedError

    def parse(self, row: dict[str, Any]) -> dict[str, Any]:
        """The checked values of a row's columns. Raises ValueError with the cause."""
        return row

    def infill(self, row: Mapping[str, Any]) -> Infill | None:
        """The given texts and the gaps of a row's reply, if a part of it is given."""
        if pieces := row.get("infill"):
            if row.get("suffix"):
                raise ValueError("a row takes 'infill' or 'suffix', not both")
            return checked_infill(columns.unpacked(pieces))
        return [None, str(row["suffix"])] if row.get("suffix") else None

    def reply(self, row: Mapping[str, Any]) -> str | None:
        """A right reply to a row, for a backbone to learn. It follows the prefill."""
        return None

    def worked_reply(self, row: Mapping[str, Any]) -> str | None:
        """The reply that a few-shot example shows, with any reasoning that its row has."""
        return self.reply(row) or str(row.get("draft") or row.get("answer") or "")

    def grade(self, text: str, row: Mapping[str, Any]) -> float:
        """The task's own reward for an answer."""
        raise NotImplementedError

    @property
    def is_graded(self) -> bool:
        """Whether answers get a reward."""
        return self.has_grader or self.reward is not None

    def rewards(self, examples: Sequence[Example], texts: Sequence[str]) -> list[float]:
        """The reward of each answer."""
        own = resolve(self.reward, {})
        grade, seconds = (own, self.reward_timeout) if own else (self.grade, None)
        return [reward_of(grade, *pair, seconds) for pair in zip(examples, texts, strict=True)]

    def graded(self, examples: Sequence[Example], records: Sequence[Record]) -> list[Record]:
        """The records with the rewards of their drafts and texts, or with none if ungraded."""
        results = []
        for example, record in zip(examples, records, strict=True):
            texts = list(dict.fromkeys([record.draft, record.text]))
            rewards = self.rewards([example] * len(texts), texts) if self.is_graded else [None]
            record = replace(record, references=example.references)
            results.append(replace(record, draft_reward=rewards[0], reward=rewards[-1]))
        return results

    @property
    def grader(self) -> Any:
        """What decides an answer's reward, for ``identify``: the plug-in, or the task's class."""
        if self.reward is not None or not self.has_grader:
            return self.reward
        own = {f.name for f in fields_of(self)} - {f.name for f in fields_of(Task)}
        return {"_target_": type(self), **{name: getattr(self, name) for name in own}}

    def examples(self, split: Split | None = None) -> list[Example]:
        """The checked examples of a split, by default ``self.split``, in input order.

        Of a lone ``path``, a fifth is the test set. A fifth of the training set is for validation.
        """
        return self._split(split or self.split, needs_drafts=True)

    def train_and_test(self) -> tuple[list[Example], list[Example]]:
        """The training set and the one to score, with no problem in common and no drafts."""
        if self.split == "train":
            raise RedraftError("A planner is never tested on task.split=train.")
        train, test = self._split("train", False), self._split(self.split or "test", False)
        asked = {example.problem for example in test if example.problem}
        train = [example for example in train if example.problem not in asked]
        return [replace(e, draft=None) for e in train], [replace(e, draft=None) for e in test]

    def _split(self, split: Split | None, needs_drafts: bool) -> list[Example]:
        def load(split: Split, path: Path | None, limit: int | None) -> list[Example]:
            rows = self.read(path.expanduser()) if path else self.source(split)
            limit = limit or (None if path else self.default_sizes.get(split))
            return self._builder.build(islice(rows, limit), needs_drafts, self._shots)

        if max(self.limit or 0, self.train_limit or 0) > MAX_EXAMPLES:
            raise RedraftError(f"task.limit is over the limit of {MAX_EXAMPLES:,} examples.")
        if split is not None and self.path is not None and self.train_path is None:
            train, test = _set_aside(load("test", self.path, self.limit))
            if not train and split != "test":
                raise RedraftError("task.path has too few prompts to split. It needs two or more.")
            if split != "validation":
                return test if split == "test" else train[: self.train_limit]
        elif split == "train":
            return load(split, self.train_path, self.train_limit or self.limit)
        elif split != "validation":
            return load("test", self.path, self.limit)
        elif self.train_path is None and split in self.default_sizes:
            return load(split, None, self.limit)
        else:
            train = load("train", self.train_path, None)
        return _set_aside(train, "validation")[1][: self.limit]

    def read(self, path: Path) -> Iterator[Row]:
        """The rows of a file whose header holds a column of this task."""
        return read_rows(path, self._builder.known, bool(self.paragraphs))

    @property
    def scored_file(self) -> Path | None:
        """The file that ``examples`` come from."""
        path = (
            self.train_path
            if self.train_path and self.split in ("train", "validation")
            else self.path
        )
        return path and path.expanduser()

    def rewritten(self, texts: Mapping[int, str]) -> bytes:
        """``scored_file``, with these drafts for the examples of these ``row`` numbers."""
        assert self.scored_file is not None
        rows = read_rows(self.scored_file, self._builder.known, bool(self.paragraphs), locates=True)
        wanted = enumerate(islice(rows, max(texts, default=-1) + 1))
        changes = ((row, texts[number]) for number, row in wanted if number in texts)
        return rewritten(self.scored_file, self._builder.renaming.get("draft") or "draft", changes)

    @property
    def has_own_template(self) -> bool:
        """Whether the user's template stands in for the task's."""
        return self.prompt is not None or self.prompt_file is not None

    @cached_property
    def _shots(self) -> list[Shot]:
        """One more than ``fewshot``, for a training problem that is among them itself."""
        if not self.fewshot:
            return []
        if self.train_path is None and not self.has_grader:
            raise RedraftError("task.fewshot needs solved examples. Give them as task.train_path.")
        rows = self.read(self.train_path.expanduser()) if self.train_path else self.source("train")
        shots = list(map(self._builder.shot, islice(rows, self.fewshot + 1)))
        if len(shots) < self.fewshot:
            raise RedraftError(
                f"task.fewshot={self.fewshot}, and task.train_path has {len(shots)} rows."
            )
        return shots

    @cached_property
    def _builder(self) -> ExampleBuilder:
        text = self.default_prompt if self.prompt is None else self.prompt
        if self.prompt_file is not None:
            text = read_text(self.prompt_file.expanduser()).removesuffix("\n")
        return ExampleBuilder(self, Template(text, self.gold))
