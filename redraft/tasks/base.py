"""A task is examples with stable ids, and a reward in [0, 1] for an answer."""

import hashlib
import inspect
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import PositiveInt

from redraft.errors import RedraftError
from redraft.hashing import digest, seed_from
from redraft.plugins import resolve
from redraft.settings import settings
from redraft.tasks.files import Row, read_rows, read_text

Split = Literal["train", "test"]
MAX_EXAMPLES = 5_000_000
_SLOT = re.compile(r"\{(\w+)\}")
# Raise it when a grader's verdicts change, so that cached labels are collected again.
GRADERS_VERSION = 1


@dataclass(frozen=True, slots=True)
class Example:
    """One problem. With a ``draft``, denoising is skipped.

    Attributes:
        key: decides its random draws. It is the id that the user gave, or else a hash of the
            content, so that it does not depend on the order of the rows.
        prefill: the start of the reply, which follows the chat template.
        fields: what the reward needs to know.
    """

    id: str
    key: str
    prompt: str = ""
    prefill: str = ""
    draft: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)

    @property
    def fingerprint(self) -> str:
        return digest(self.key, self.prompt, self.prefill, self.draft, self.fields)


def content_key(repeats: Counter[str], prompt: str, draft: str | None) -> str:
    """The key of an example with no id. ``repeats`` counts, so that equal rows draw differently."""
    content = digest(prompt, draft)
    repeats[content] += 1
    return f"{content}/{repeats[content]}"


@settings
class Task:
    """Reads examples from ``path``, or from the task's own source where there is no file.

    Attributes:
        train_path, train_limit: the same as ``path`` and ``limit``, for a planner's training prompts.
        prompt, prompt_file: a template in place of the task's, with ``{column}`` slots.
        reward: a function ``(text, row) -> float``, or its import path, in place of the task's.
        seed: for generated problems. The run's seed leaves them alone.
    """

    path: Path | None = None
    limit: PositiveInt | None = None
    train_path: Path | None = None
    train_limit: PositiveInt | None = None
    prompt: str | None = None
    prompt_file: Path | None = None
    prefill: str | None = None
    reward: Any = None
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
        return self.has_grader or self.reward is not None

    def rewards(self, examples: Sequence[Example], texts: Sequence[str]) -> list[float]:
        """The reward of each answer."""
        grade, rewards = resolve("task.reward", self.reward, {}) or self.grade, []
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

    @property
    def grader_version(self) -> str:
        """Changes whenever the same answer could get another reward."""
        if self.reward is None:
            return f"{type(self).__name__} {GRADERS_VERSION}"
        function = resolve("task.reward", self.reward, {})
        code = Path(inspect.getfile(inspect.getmodule(function) or function)).read_bytes()
        return f"{self.reward} {hashlib.blake2b(code, digest_size=8).hexdigest()}"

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
        """Both splits, with no prompt in common. A lone ``path`` gives a fifth of its prompts to testing."""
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
        aliases = (alias for aliases in self.columns.values() for alias in aliases)
        slots = _SLOT.findall(self._template.lower()) if self._own_template else []
        return read_rows(path, {"id", "prompt", "draft", *self.columns, *aliases, *slots})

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
                prompt, draft = self._fill(fields), row.fields.get("draft")
                if draft is not None and not isinstance(draft, str):
                    raise ValueError(f"'draft' should be text, not {type(draft).__name__}")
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

    def _with_columns(self, fields: dict[str, Any]) -> dict[str, Any]:
        found = dict(fields)
        for name, aliases in self.columns.items():
            values = [fields[n] for n in (name, *aliases) if str(fields.get(n, "")).strip()]
            if not values:
                raise ValueError(
                    f"the column '{name}' is missing or empty (found: {', '.join(fields)})"
                )
            found[name] = values[0].strip() if isinstance(values[0], str) else values[0]
        return found

    def _fill(self, fields: Mapping[str, Any]) -> str:
        """Put a row into the template. Other braces, as in LaTeX, stay as they are."""
        slots = {name.lower() for name in _SLOT.findall(self._template)}
        if self._own_template and not slots & fields.keys():
            raise ValueError(f"the prompt template has a slot for none of: {', '.join(fields)}")
        return _SLOT.sub(lambda slot: str(fields.get(slot[1].lower(), slot[0])), self._template)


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
