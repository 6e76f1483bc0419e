"""MATH (Hendrycks et al., 2021) for training, and its MATH-500 subset for testing."""

import re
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
_MATH_SPAN = re.compile(r"\$+([^$]+)\$+|\\\((.+?)\\\)|\\\[(.+?)\\\]", re.DOTALL)
_WORDS = re.compile(r"\\(?:text|mbox|textbf|mathrm)\{([^{}]*)\}")
_BASE = re.compile(r"_\{?(\d+)\}?$")


def _plain(latex: str) -> str:
    return "".join(_WORDS.sub(r"\1", latex).split())


def stated_expression(text: str) -> str:
    """The expression that a reply gives as its result."""
    answer, boxed = answers.final_answer(text)
    if boxed:
        return answer
    spans = _MATH_SPAN.findall(answer)
    return "".join(spans[-1]) if spans else answer.rpartition(" is ")[2].rstrip(".")


class Math(Task):
    columns: ClassVar = {"problem": (), "answer": ("solution",)}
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
        return (row for row in rows if row and answers.last_box(row.fields["solution"]))

    def parse(self, row: dict[str, Any]) -> dict[str, Any]:
        answer = str(row["answer"])
        boxed = answers.last_box(answer)
        if boxed is None and answer == str(row.get("solution", "")).strip():
            raise ValueError(
                "there is no 'answer', and 'solution' has no \\boxed{} to take it from"
            )
        return {**row, "answer": boxed or answer.strip("$")}

    def grade(self, text: str, row: Mapping[str, Any]) -> float:
        answer, gold = stated_expression(text), row["answer"]
        if not answer:
            return 0.0
        said, meant = _plain(answer), _plain(gold)
        if said == meant:
            return 1.0
        if meant.isalpha() and len(meant) > 2:  # As a product of letters, any anagram would pass.
            return float(said.lower() == meant.lower())
        bases = [match[1] for side in (said, meant) if (match := _BASE.search(side))]
        return float(len(set(bases)) < 2 and equivalent(gold, answer))
