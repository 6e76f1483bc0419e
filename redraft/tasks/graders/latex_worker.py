"""The process in which math-verify runs. For each line ``[gold, answer]`` it prints a verdict.

It is started by its path, and imports nothing of Redraft's, so that it starts without torch.
"""

import json
import logging
import re
import sys
from dataclasses import replace
from typing import Any

# How far apart two numbers may be, as a share of their size, if one is a rounded decimal.
_ROUNDING = 1e-5


def _mend_library() -> None:
    import sympy
    from latex2sympy2_extended.antlr_parser import PSParser
    from math_verify import grader

    # The parser for antlr 4.9.3, which Hydra pins, lacks a method that every percentage needs.
    if not hasattr(PSParser.AtomContext, "FUNC_GAMMA"):
        PSParser.AtomContext.FUNC_GAMMA = lambda _: None
    within_six_decimals = grader.sympy_numeric_eq

    def numeric_eq(a: Any, b: Any, *digits: int) -> bool:
        """The library's tolerance is absolute, so that all small numbers are equal to it."""
        if not within_six_decimals(a, b, *digits):
            return False
        if a.is_Matrix:
            return True  # Its entries have come through here.
        rounded = a.has(sympy.Float) or b.has(sympy.Float)
        if not (a.is_number and b.is_number):
            return bool(rounded)  # The symbolic comparison, which comes next, is exact.
        x, y = (side.doit().evalf(60) for side in (a, b))
        # Two decimals are both as written, so neither is the other rounded.
        tolerance = 1e-13 if a.is_Float and b.is_Float else _ROUNDING if rounded else 1e-50
        return x == y or bool(abs(x - y) <= tolerance * abs(x))

    grader.sympy_numeric_eq = numeric_eq


def _read(latex: str) -> list[Any]:
    """The tidied text, after its expression if it is mathematics."""
    from latex2sympy2_extended import normalize_latex
    from math_verify.parser import LatexExtractionConfig, parse_latex_cached

    tidying = LatexExtractionConfig().normalization_config
    text, whole = (normalize_latex(latex, replace(tidying, units=u)) for u in (True, False))
    # It takes all of "hours 30 minutes" for the unit of "3 hours 30 minutes".
    if re.search(r"(?<![\^{])\d", whole.removeprefix(text)):
        text = whole
    try:
        return [parse_latex_cached(text), text]
    except Exception as error:
        if type(error) is not Exception:  # The bare type is how it says "this is no formula".
            raise
        return [text]


def _verdict(gold: str, answer: str) -> dict[str, Any]:
    """``equal``; or ``meaningless``, for a formula with no value; or the library's ``fault``."""
    from math_verify import verify

    options: dict[str, Any] = {"timeout_seconds": None, "allow_set_relation_comp": True}
    try:
        return {"equal": verify(_read(gold), _read(answer), raise_on_error=True, **options)}
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as e:
        in_parser = type(getattr(e, "obj", None)).__module__.startswith("latex2sympy2_extended.gen")
        return {"fault" if in_parser else "meaningless": f"{type(e).__name__}: {e}"}
    except Exception as error:
        return {"fault": f"{type(error).__name__}: {error}"}


if __name__ == "__main__":
    logging.disable()
    replies, sys.stdout = sys.stdout, sys.stderr
    _mend_library()
    print("ready", file=replies, flush=True)
    for line in sys.stdin:
        print(json.dumps(_verdict(*json.loads(line))), file=replies, flush=True)
