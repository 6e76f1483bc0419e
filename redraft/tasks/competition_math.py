"""MATH (Hendrycks et al., 2021) for training, and its MATH-500 subset for testing."""

from collections.abc import Iterator, Mapping
from itertools import chain, zip_longest
from typing import Any, ClassVar

from redraft.tasks.base import Split, Task
from redraft.tasks.files.rows import Row
from redraft.tasks.files.sources import hub_file
from redraft.tasks.graders import answers
from redraft.tasks.graders.latex import equivalent

SUBJECTS = (
    "algebra",
    "counting_and_probability",
    "geometry",
    "intermediate_algebra",
    "number_theory",
    "prealgebra",
    "precalculus",
)


class Math(Task):
    required: ClassVar = {"problem": ("question",), "answer": ("solution",)}
    default_prompt = f"Solve this mathematics problem. {answers.BOXED}\n\n{{problem}}"
    default_prefill = answers.PREFILL

    def source(self, split: Split) -> Iterator[Row]:
        if split == "test":
            return self.read(hub_file("HuggingFaceH4/MATH-500", "test.jsonl"))
        files = [
            hub_file("EleutherAI/hendrycks_math", f"{s}/train-00000-of-00001.parquet")
            for s in SUBJECTS
        ]
        # Subjects take turns, so that a limit does not keep algebra alone.
        rows = chain.from_iterable(zip_longest(*map(self.read, files)))
        return (row for row in rows if row and answers.boxed(row.fields["solution"]))

    def parse(self, row: dict[str, Any]) -> dict[str, Any]:
        answer = str(row["answer"])
        boxed = ", ".join(answers.boxed(answer))
        if not boxed and answer == str(row.get("solution", "")).strip():
            raise ValueError(
                "there is no 'answer', and 'solution' has no \\boxed{} to take it from"
            )
        return {**row, "answer": boxed or answer.strip("$")}

    def reply(self, row: Mapping[str, Any]) -> str:
        return answers.in_format(f"\\boxed{{{row['answer']}}}")

    def worked_reply(self, row: Mapping[str, Any]) -> str:
        return str(row.get("solution", "")) + self.reply(row)

    def grade(self, text: str, row: Mapping[str, Any]) -> float:
        """Several values are right if each is the answer, or if together they are."""
        values, gold = list(dict.fromkeys(answers.stated_values(text))), row["answer"]
        if len(values) > 1 and equivalent(gold, ", ".join(values)):
            return 1.0
        return float(bool(values) and all(equivalent(gold, value) for value in values))
