"""Grade-school word problems (Cobbe et al., 2021), whose answer is one number."""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any, ClassVar

from redraft.tasks.base import Split, Task
from redraft.tasks.files.rows import Row
from redraft.tasks.files.sources import hub_file
from redraft.tasks.graders import answers
from redraft.tasks.graders.quantities import quantity

_GOLD = re.compile(r"[-+]?(?:\d+/[1-9]\d*|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?)")


class Gsm8k(Task):
    required: ClassVar = {"question": ("problem",), "answer": ()}
    default_prompt = f"Solve this word problem. {answers.BOXED}\n\n{{question}}"
    default_prefill = answers.PREFILL

    def source(self, split: Split) -> Iterator[Row]:
        return self.read(hub_file("openai/gsm8k", f"main/{split}-00000-of-00001.parquet"))

    def parse(self, row: dict[str, Any]) -> dict[str, Any]:
        steps, _, gold = str(row["answer"]).rpartition("####")
        digits = re.sub(r"\$|(?<=\d)[,\s](?=\d{3}(?!\d))", "", gold.strip().replace("\u2212", "-"))
        if not _GOLD.fullmatch(digits):
            raise ValueError(
                f"'answer' should be one number, or end in '#### number', not {gold[:40]!r}"
            )
        return {**row, "answer": str(Fraction(digits)), "steps": steps}

    def reply(self, row: Mapping[str, Any]) -> str:
        return answers.in_format(f"\\boxed{{{row['answer']}}}")

    def worked_reply(self, row: Mapping[str, Any]) -> str:
        return re.sub("<<.*?>>", "", row["steps"]) + self.reply(row)  # Less the calculator's notes.

    def grade(self, text: str, row: Mapping[str, Any]) -> float:
        stated = set(map(quantity, answers.stated_values(text, any_sentence=True)))
        return float(stated == {Fraction(row["answer"])})
