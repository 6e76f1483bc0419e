"""Turn rows into a task's examples, or refuse them with the place and the cause."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from redraft.errors import RedraftError, no_such_option
from redraft.hashing import digest
from redraft.tasks import columns
from redraft.tasks.chat import as_prompt
from redraft.tasks.example import Example, content_key
from redraft.tasks.files.delimited import EMPTY_CELL, column_name
from redraft.tasks.files.rows import Row
from redraft.tasks.template import Template

if TYPE_CHECKING:
    from redraft.tasks.base import Task

MAX_EXAMPLES = 5_000_000


class Shot(NamedTuple):
    """A few-shot example: the hash of its ``problem``, and its prompt and reply as one ``text``."""

    problem: str
    text: str


class ExampleBuilder:
    """``known`` holds every name that a column of the task may have in a file."""

    def __init__(self, task: "Task", template: Template) -> None:
        self.task, self.template = task, template
        names = {
            "id",
            "prompt",
            "messages",
            "draft",
            "reference",
            "suffix",
            "infill",
            *task.required,
            *template.slots,
        }
        for name in task.columns.keys() - names if task.reward is None else ():
            raise no_such_option(f"task.columns.{name}", (f"task.columns.{n}" for n in names))
        self.renaming = {ours: name and column_name(name) for ours, name in task.columns.items()}
        aliases = (alias for aliases in task.required.values() for alias in aliases)
        self.known = {*names, *aliases, *filter(None, self.renaming.values())}

    def build(
        self, rows: Iterable[Row], needs_drafts: bool, shots: Sequence[Shot] = ()
    ) -> list[Example]:
        """The rows' examples. If drafts matter, none may be lost to a gap or another name."""
        examples: list[Example] = []
        places: dict[str, str] = {}
        repeats: Counter[str] = Counter()
        seen: dict[str, None] = {}
        for row in rows:
            place, cells = row.place, row.fields
            seen |= dict.fromkeys(cells)
            try:
                example = self._example(columns.renamed(cells, self.renaming), shots)
            except (ValueError, TypeError) as error:
                raise RedraftError(f"{place}: {error}.") from error
            example.row = len(examples)
            if not example.id:
                example.id = str(row.number if row.is_plain_text else len(examples) + 1)
                example.key = content_key(repeats, example.prompt, example.infill or example.draft)
            if (id_ := example.id) in places:
                raise RedraftError(f"{place}: duplicate id '{id_}', first used at {places[id_]}.")
            if len(examples) == MAX_EXAMPLES:
                raise RedraftError(f"{place}: over the limit of {MAX_EXAMPLES:,} examples.")
            places[id_] = place.rpartition(", ")[2]
            examples.append(example)
            is_unlike = (example.draft is None) != (examples[0].draft is None)
            if is_unlike and needs_drafts and self.task.is_graded:
                raise RedraftError(
                    f"{place} has {'no' if example.draft is None else 'a'} draft, unlike "
                    f"{places[examples[0].id]}. One score cannot mix given answers with generated "
                    'ones. An empty answer is "draft": "" in JSONL.'
                )
        self._check_renaming(list(seen))
        if needs_drafts and "draft" not in self.renaming and all(e.draft is None for e in examples):
            self._refuse_stray_drafts(list(seen))
        return examples

    def shot(self, row: Row) -> Shot:
        """A row as a few-shot example."""
        task, cells = self.task, columns.renamed(row.fields, self.renaming)
        try:
            example = self._example(cells)
            reply = task.worked_reply(
                task.parse(columns.with_required(cells, task.required, task.gold))
            )
            if not reply or example.infill:
                raise ValueError("task.fewshot needs a prompt with an 'answer' or a 'draft' here")
        except (ValueError, TypeError) as error:
            raise RedraftError(f"{row.place}: {error}.") from error
        return Shot(example.problem, f"{example.prompt}\n{example.prefill}{reply}")

    def _check_renaming(self, seen: Sequence[str]) -> None:
        for ours, theirs in self.renaming.items():
            if theirs is not None and theirs not in seen:
                raise RedraftError(
                    f"task.columns.{ours}: there is no column '{theirs}' "
                    f"(found: {', '.join(seen)})."
                )

    def _refuse_stray_drafts(self, seen: Sequence[str]) -> None:
        if name := columns.likely_draft([name for name in seen if name not in self.known]):
            raise RedraftError(
                f"The rows have no 'draft', but a column '{name}'. To score those texts, give "
                f"task.columns.draft={name}. To generate new ones, give task.columns.draft=null."
            )

    def _example(self, cells: dict[str, Any], shots: Sequence[Shot] = ()) -> Example:
        """A row's example. Its id and key are empty unless the row has an id."""
        task, slots = self.task, self.template.slots
        asks = next((n for n in ("question", "problem", "prompt") if n in slots), None)
        if asks and "messages" in cells:
            cells = cells | {asks: cells["messages"]}
        fields = columns.with_required(cells, task.required, task.gold)
        fields, earlier = columns.split_chat(fields, slots)
        fields = task.parse(fields)
        last = {"role": "user", "content": self.template.fill(fields)}
        prompt, messages = as_prompt([*earlier, last])
        id_ = str(columns.unpacked(cells.get("id", ""))).strip()
        prefill = task.default_prefill if task.prefill is None else task.prefill
        # A built-in grader reads only its own columns; a user's may read any.
        kept = cells | fields if task.reward else {name: fields[name] for name in task.required}
        asked = [name for name in task.required if name not in task.gold] or sorted(slots)
        draft = self._draft(cells.get("draft"), prompt)
        infill = task.infill(fields) if draft is None else None
        question = [earlier, *(str(fields[name]) for name in asked), *([infill] if infill else [])]
        problem = digest(*question)[:16] if prompt or infill else ""
        if shown := [shot.text for shot in shots if shot.problem != problem][: task.fewshot]:
            prompt, messages = as_prompt(
                [*earlier, last | {"content": "\n\n".join([*shown, last["content"]])}]
            )
        references = None if draft is None else columns.references(cells.get("reference"))
        return Example(
            id_, id_, prompt, prefill, draft, kept, messages, problem, infill, references
        )

    def _draft(self, draft: Any, prompt: str) -> str | None:
        if draft is EMPTY_CELL and prompt:
            if self.task.is_graded:
                raise ValueError(
                    "the 'draft' cell is empty, which could mean an empty answer or one to "
                    "generate. Fill it in, or use JSONL, where an empty draft and no draft differ"
                )
            return None
        if draft is not None and not isinstance(draft, str):
            raise ValueError(f"'draft' should be text, not {type(draft).__name__}")
        return draft
