"""Find the value that a sentence states, where no box marks it."""

import re

PERHAPS = r"(?:maybe|perhaps|possibly|even|else|it (?:is|could be|might be))"
DENIAL = r"(?:\bnot|n't(?: be)?|\bnever|\\neq?\b|\u2260|!=|(?:more|less|greater|fewer) than)"

_NUMBER = r"(?:\d{1,3}(?:(?:,|\{,\}| )\d{3}(?!\d))+|\d+)(?:\.\d+)?|\.\d+"
_TERM = (
    rf"(?:(?<![\w)])[-\u2212\u2013])?(?:\\?\$|[\u20ac\u00a3])?"
    rf"(?:(?:\d+ ?)?\\[dt]?frac\{{\d+\}}\{{\d+\}}|\d+ \d+/\d+|(?:{_NUMBER})(?:[eE][-+]?\d+)?)"
    r"(?: ?(?:\\?%|percent|pct|thousand|million|billion|trillion))?"
)
_VALUE = re.compile(
    r"\$\$(?P<display>.+?)\$\$|\\\[(?P<bracket>.+?)\\\]|\\\((?P<round>.+?)\\\)"
    # The words in "$5 for each and 6$" show that its dollars are money.
    r"|(?<![\\\d])\$(?!\d[\d.,]* [a-z]{2})(?P<inline>(?:\\.|[^$\n])+?)\$(?!\d)"
    rf"|(?P<tuple>[(\[]{_TERM}(?:, ?{_TERM})+[)\]])"
    rf"|(?<![A-Za-z\d^_.])(?P<plain>{_TERM}(?:(?: ?[-+*/^\u00d7\u00f7] ?|:){_TERM})*)",
    re.DOTALL,
)
_ANNOUNCED = re.compile(r"(?i:answer(?: is|\W{0,2}:)[:*\s\"]*)")
_FINAL = re.compile(r"(?i:final answer(?: is|\W{0,2}:)[:*\s\"]*)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\$?\s+(?=[A-Z])|\n\s*\n|(?<![:\s])\s*\n(?=[A-Z][a-z])")
_CONCLUDES = re.compile(r"\b(?:So|Thus|Therefore|Hence)\b")
_LISTED = re.compile(rf"(?: [a-z]+)?[,\s(]*(?:and|or)(?: {PERHAPS})* *|, ?")
_ALTERNATIVE = re.compile(rf"(?:[\s,.$(*]|\\[)\]]|\\quad|\\text\{{)*[Oo]r(?: {PERHAPS})*[\s}}]*")
_DENIED = re.compile(rf"(?:{DENIAL}|[<>]=?)\W{{0,3}}$")
_WORD = re.compile(r"(?<![\\A-Za-z])(?!and|sqrt|sin|cos|tan|log)[A-Za-z]{3}")
_TEXT = re.compile(r"\\(?:text\w*|mbox|math\w+|begin|end)\s*\{[^{}]*\}")


def _text(value: re.Match[str]) -> str:
    return value[value.lastgroup or 0].strip()


def _listed(text: str, values: list[re.Match[str]], forwards: bool) -> list[str]:
    """The first or the last of ``values``, with those that are listed beside it."""
    run: list[re.Match[str]] = []
    for value in values if forwards else reversed(values):
        if run:
            left, right = (run[-1], value) if forwards else (value, run[-1])
            if not _LISTED.fullmatch(text, left.end(), right.start()):
                break
        run.append(value)
    run.sort(key=re.Match.start)
    return [] if not run or _DENIED.search(text[: run[0].start()]) else list(map(_text, run))


def _following(pattern: re.Pattern[str], text: str) -> list[str]:
    """The values that come straight after the last match of ``pattern`` that has any."""
    for lead in reversed(list(pattern.finditer(text))):
        first = _VALUE.match(text, lead.end())
        if first and not re.match(r" ?[=(]", text[first.end() :].replace("(or", "")):
            return _listed(text, list(_VALUE.finditer(text, lead.end())), forwards=True)
    return []


def final_answer(text: str) -> list[str]:
    """The values after "the final answer is"."""
    return _following(_FINAL, text)


def alternatives(rest: str) -> list[str]:
    """The values that the ``rest`` of a reply offers in place of the one before it: "or 8"."""
    lead = _ALTERNATIVE.match(rest)
    value = lead and _VALUE.match(rest, lead.end())
    return [_text(value)] if value else []


def concluded(text: str, any_sentence: bool) -> list[str]:
    """The values that a text announces as its answer, or else those that end its conclusion."""
    text = text.strip()
    if announced := _following(_ANNOUNCED, text):
        return announced
    *before, said = _ANNOUNCED.split(text)
    sentences = _SENTENCE_END.split(said)
    if before:
        sentences = sentences[:1]
    bare = sentences[0].strip().rstrip(".")
    is_formula = not _WORD.search(_TEXT.sub("", bare)) and not re.search(r"\b(?:is|so|or)\b", bare)
    if len(sentences) == 1 and (is_formula or bare.isalpha()):
        whole = _VALUE.fullmatch(bare)
        return [_text(whole) if whole else bare]
    for sentence in reversed(sentences):
        if values := list(_VALUE.finditer(sentence)):
            counts = any_sentence or len(sentences) == 1 or _CONCLUDES.search(sentence)
            return _listed(sentence, values, forwards=False) if counts else []
    return [bare.rpartition(" is ")[2]] if len(sentences) == 1 else []
