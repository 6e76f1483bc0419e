"""Countdown: reach a target with + - * /, using each given number exactly once."""

import ast
import operator
import random
import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import permutations, product
from typing import Any, ClassVar

from redraft.hashing import seed_from
from redraft.tasks.base import Split, Task
from redraft.tasks.files.rows import Row
from redraft.tasks.files.sources import generated
from redraft.tasks.graders import answers

_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_SPELLINGS = {
    r"\\left|\\right|\\[()\[\],;! ]|\$|`": "",
    r"\\times|\\cdot|\u00d7|\u00b7|(?<=[\d) ])x(?=[\d( ])": "*",
    r"\\div|\u00f7": "/",
    r"\u2212|\u2013": "-",
}
_MAX_EXPRESSION, _MOST_SEARCHED = 200, 4


def _value(node: ast.expr, used: list[int]) -> Fraction:
    if isinstance(node, ast.Constant) and type(node.value) is int:
        used.append(node.value)
        return Fraction(node.value)
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)](_value(node.left, used), _value(node.right, used))
    raise ValueError("not one of the four operations")


def evaluate(expression: str) -> tuple[Fraction, list[int]]:
    """The exact value of an expression in plain text or LaTeX, and the numbers in it.

    The text is parsed and never run.
    """
    while (fraction := re.search(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", expression)) is not None:
        expression = expression.replace(fraction[0], f"(({fraction[1]})/({fraction[2]}))")
    for spelling, plain in _SPELLINGS.items():
        expression = re.sub(spelling, plain, expression)
    expression = " ".join(expression.translate(str.maketrans("[]{}", "()()")).split()).rstrip(".")
    expression = re.sub(r"(?<=[\d)]) ?(?=\()", "*", expression)
    if not re.fullmatch(r"[\d+\-*/() ]+", expression):
        raise ValueError("not arithmetic")
    used: list[int] = []
    return _value(ast.parse(expression, mode="eval").body, used), used


def _reaches(answer: str, nums: list[int], target: int) -> bool:
    if len(answer) > _MAX_EXPRESSION:
        return False
    try:
        sides = [evaluate(side) for side in answer.split("=")]
    except (ValueError, SyntaxError, ZeroDivisionError):
        return False
    uses_all = any(sorted(used) == sorted(nums) for _, used in sides)
    return uses_all and all(value == target for value, _ in sides)


def _problems(rng: random.Random, split: Split) -> Iterator[dict[str, Any]]:
    while True:
        a, b, c = nums = [rng.randint(1, 100) for _ in range(3)]
        first, second = rng.choices(list(_OPERATORS.values()), k=2)
        target = second(first(Fraction(a), b), c)
        held_out = seed_from(sorted(nums), int(target)) % 10 == 0
        if target.denominator == 1 and 1 <= target <= 100 and held_out == (split == "test"):
            yield {"nums": rng.sample(nums, 3), "target": int(target)}


def _whole(value: Any, column: str) -> int:
    if not re.fullmatch(r"\+?\d{1,9}([.,]0{1,2})?", text := str(value).strip()):
        raise ValueError(f"'{column}' should hold whole numbers, not {text[:40]!r}")
    return int(re.split("[.,]", text)[0])


class Countdown(Task):
    required: ClassVar = {"nums": ("numbers", "input"), "target": ("output",)}
    default_prompt = (
        "Write an expression that equals the target. Use each of the numbers exactly once, and "
        f"only +, -, *, / and brackets. {answers.BOXED}\n\nNumbers: {{nums}}\nTarget: {{target}}"
    )
    default_prefill = answers.PREFILL
    default_sizes: ClassVar = {"train": 4000, "validation": 256, "test": 256}

    def source(self, split: Split) -> Iterator[Row]:
        return generated(_problems(random.Random(seed_from(self.seed, split)), split))

    def parse(self, row: dict[str, Any]) -> dict[str, Any]:
        nums = row["nums"]
        if not isinstance(nums, list):
            nums = re.split(r"[,;\s]+", str(nums).strip("[]() "))
        if len(nums) < 2:
            raise ValueError(f"'nums' should list two numbers or more, not {row['nums']!r}")
        return {
            **row,
            "nums": [_whole(n, "nums") for n in nums],
            "target": _whole(row["target"], "target"),
        }

    def reply(self, row: Mapping[str, Any]) -> str | None:
        """The first expression, worked from left to right, that reaches the target."""
        for first, *rest in permutations(row["nums"][:_MOST_SEARCHED]):
            for signs in product("+-*/", repeat=len(rest)):
                steps = "".join(f"{sign}{n})" for sign, n in zip(signs, rest, strict=True))
                if _reaches(
                    found := f"{'(' * len(rest)}{first}{steps}"[1:-1], row["nums"], row["target"]
                ):
                    return answers.in_format(f"\\boxed{{{found}}}")
        return None

    def grade(self, text: str, row: Mapping[str, Any]) -> float:
        reply = answers.own_turn(text)
        inside = answers.tagged(reply)
        stated = answers.boxed(inside or reply) or [inside or ""]
        return float(all(_reaches(answer, row["nums"], row["target"]) for answer in stated))
