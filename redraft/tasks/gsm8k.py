"""Grade-school word problems (Cobbe et al., 2021), whose answer is one number."""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any, ClassVar

from redraft.tasks.base import Split, Task
from redraft.tasks.files.rows import Row
from redraft.tasks.files.sources import hub_file
from redraft.tasks.graders import answers

_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,9}(?!\d)|\d{1,40})(?:\.\d{1,40})?|\.\d{1,40}"
_NUMBER = re.compile(
    rf"(?P<minus>(?<![\w)])-)?(?:(?P<whole>\d{{1,9}}) (?=\d+/\d))?"
    rf"(?P<top>{_DIGITS})(?:/(?P<bottom>{_DIGITS}))?"
)
_GOLD = re.compile(r"[-+]?(?:\d+/[1-9]\d*|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?)")
_FRACTION = re.compile(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}")
_THOUSANDS = re.compile(r"(?<=\d)(?:\{,\}|,\\!|\\,|\\ )\s?(?=\d{3})")
_OPERATOR = re.compile(r"[\d)]\s*(?:[-+*×^]|\\times|\\cdot|\\div)\s*[\d({]|\\sqrt|\\pi")


def numbers(text: str) -> list[Fraction]:
    """Every number in LaTeX or plain text, with its sign, separators and fraction bar."""
    text = _THOUSANDS.sub(",", text.replace("\\$", "").replace("$", "").replace("\u2212", "-"))
    text = _FRACTION.sub(r" \1/\2", text).replace("- ", "-", text.startswith("-"))
    found = []
    for match in _NUMBER.finditer(text):
        top, bottom = (
            Fraction((match[part] or "1").replace(",", "")) for part in ("top", "bottom")
        )
        if bottom:
            found.append((int(match["whole"] or 0) + top / bottom) * (-1 if match["minus"] else 1))
    return found


def stated_number(text: str) -> Fraction | None:
    """The number that a reply gives as its result."""
    answer, boxed = answers.final_answer(text)
    if boxed:
        result = answer.rpartition("=")[2]
        # A sum that was never worked out is not its first term.
        found = [] if _OPERATOR.search(result) else numbers(result)
        return found[0] if found else None
    if not re.search(r"\w", re.sub("boxed|answer", "", answer)):  # No tags, or only their debris.
        answer = answers.without_end_tokens(text)[-answers.MAX_ANSWER :]
    found = numbers(answer)
    return found[-1] if found else None


class Gsm8k(Task):
    columns: ClassVar = {"question": (), "answer": ()}
    default_prompt = f"Solve this word problem. {answers.BOXED}\n\n{{question}}"
    default_prefill = answers.PREFILL

    def source(self, split: Split) -> Iterator[Row]:
        return self.read(hub_file("openai/gsm8k", f"main/{split}-00000-of-00001.parquet"))

    def parse(self, row: dict[str, Any]) -> dict[str, Any]:
        gold = str(row["answer"]).rpartition("####")[2]
        digits = re.sub(r"\$|(?<=\d)[,\s](?=\d{3}(?!\d))", "", gold.strip().replace("\u2212", "-"))
        if not _GOLD.fullmatch(digits):
            raise ValueError(
                f"'answer' should be one number, or end in '#### number', not {gold[:40]!r}"
            )
        return {**row, "answer": str(Fraction(digits))}

    def grade(self, text: str, row: Mapping[str, Any]) -> float:
        return float(stated_number(text) == Fraction(row["answer"]))
