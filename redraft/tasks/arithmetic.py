"""The bundled backbone's task: follow a chain of operations modulo 10."""

import random
import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from redraft.hashing import seed_from
from redraft.tasks.base import Split, Task
from redraft.tasks.chains import CONCLUSIONS, random_chain
from redraft.tasks.files.rows import Row
from redraft.tasks.files.sources import generated

_CONCLUSION = re.compile(rf"\b(?:{'|'.join(CONCLUSIONS)}) (\d)\b")


def _problems(rng: random.Random, split: Split) -> Iterator[dict[str, Any]]:
    while True:
        chain = random_chain(rng, held_out=split == "test")
        yield {"question": chain.question, "answer": chain.values()[-1]}


class Arithmetic(Task):
    """Generated chains such as ``3 +4 *2 ?``. The reward is for the concluding digit."""

    required: ClassVar = {"question": ("prompt",), "answer": ()}
    default_prompt = "{question}"
    default_sizes: ClassVar = {"train": 2000, "validation": 500, "test": 500}

    def source(self, split: Split) -> Iterator[Row]:
        return generated(_problems(random.Random(seed_from(self.seed, split)), split))

    def parse(self, row: dict[str, Any]) -> dict[str, Any]:
        if not re.fullmatch(r"\d", answer := str(row["answer"])):
            raise ValueError(f"'answer' should be one digit, not {answer[:40]!r}")
        return {**row, "answer": answer}

    def reply(self, row: Mapping[str, Any]) -> str:
        return f"{CONCLUSIONS[0]} {row['answer']}"

    def grade(self, text: str, row: Mapping[str, Any]) -> float:
        return float(_CONCLUSION.findall(text)[-1:] == [row["answer"]])
