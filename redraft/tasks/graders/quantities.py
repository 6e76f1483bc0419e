"""The one number that a value states, however it is spelled."""

import re
from fractions import Fraction

from redraft.tasks.graders.prose import DENIAL

_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_SCALE = re.compile(rf"(?<=\d)(?:\s|\\[ ,;]|\\\w+\{{)*({'|'.join(_SCALES)})\b(\s*\}})?")
_GROUPED = re.compile(
    r"(?<![\d.])\d{1,3}(?:(?:\{,\} ?|,\\! ?|\\[, ] ?|[ \u00a0\u202f])\d{3}(?![\d/]))+"
)
_UNCOMMITTED = re.compile(
    rf"(?:{DENIAL}|\bat (?:least|most))\W*(?:frac|sqrt|\d)"
    r"|\d\W*(?:text\W*)?or (?:more|less|fewer)\b"
)
_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,9}|\d{1,40})(?:\.\d{0,40})?|\.\d{1,40}"
_QUANTITY = re.compile(
    rf"(?P<sign>[-+]?) *(?:(?P<whole>\d{{1,9}}) +(?=\d+/))?(?P<top>{_DIGITS})"
    rf"(?: */ *(?P<bottom>{_DIGITS})|:00)?"
    r"(?:(?:[eE]| *(?:\\times|\\cdot|[*x\u00d7]) *10\^ *)(?P<power>[-+]?\d\d?))?"
)
_SPELLINGS = {
    r"\\[dt]?frac(?:\{([^{}]*)\}\{([^{}]*)\}|(\d)(\d))": r" \1\3/\2\4",
    r"\^\{?\\circ|(?<=[A-Za-z}])\^\{?[23]|[\u00b2\u00b3]": "",  # Degrees, and the power of a unit.
    r"\\(?:text\w*|math\w+|mbox|boxed|displaystyle|q?quad|left|right|[()\[\],;! ])": " ",
    r"\\?[$%]|[{}]|\*\*(?!\d)|^\*\*": "",
}
# What may stand beside the number: words and the signs of units, but no arithmetic.
_BEFORE = re.compile(r"[^\d\\<>\u2264\u2265\u00b1\u221a+*/^-]*")
_AFTER = re.compile(r"(?! *dozen|[a-fi-kn-ru-z]\b)(?:[^\d\\<>\u03c0+*^!]|(?<=[a-z])!)*")


def plain_digits(value: str) -> str:
    """With plain minus signs, no spacing between thousands, and "3 million" as a power of ten."""
    value = re.sub(r"[\u2010-\u2015\u2212]|^(?:\\text\{)?(?:negative|minus) *\}?", "-", value)
    value = _GROUPED.sub(lambda grouped: re.sub(r"\D", "", grouped[0]), value)

    def power(scale: re.Match[str]) -> str:
        left_open = "{" in scale[0] and not scale[2]
        return rf" \times 10^{{{_SCALES[scale[1]]}}}" + r"\text{" * left_open

    return _SCALE.sub(power, value)


def uncommitted(value: str) -> bool:
    """Whether words turn a value into a denial or a bound."""
    return bool(_UNCOMMITTED.search(value))


def quantity(value: str) -> Fraction | None:
    """The number, with any units, that a value is or that its equation ends in. Else None."""
    if uncommitted(value) or re.search(r"[<>]|\\[lg]eq?\b", value):
        return None
    *working, value = re.split(r"=|\\approx|\u2248", plain_digits(value))
    if re.search(r"\d\W*(?:text\W*)?(?:or|and)\b|\d[,;]\s*[A-Za-z]\s*=", "=".join([*working, ""])):
        return None  # "x = 7 or x = 8" is two equations.
    for spelling, plain in _SPELLINGS.items():
        value = re.sub(spelling, plain, value.strip())
    found = _QUANTITY.search(value)
    if not found or not _BEFORE.fullmatch(value[: found.start()]):
        return None
    top, bottom = (Fraction((found[part] or "1").replace(",", "")) for part in ("top", "bottom"))
    if not bottom or not _AFTER.fullmatch(value[found.end() :]):
        return None
    size = (int(found["whole"] or 0) + top / bottom) * Fraction(10) ** int(found["power"] or 0)
    return -size if found["sign"] == "-" else size
