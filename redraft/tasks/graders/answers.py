"""The reasoning-then-answer format: how it is asked for, and what a reply commits to."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from redraft.tasks.graders import prose

FORMAT = (
    "Think it through between <reasoning> and </reasoning>, "
    "then give the result between <answer> and </answer>"
)
BOXED = FORMAT + ", inside \\boxed{}."
PREFILL = "<reasoning>"
# An answer is short. The bounds keep a text of ten thousand open boxes from costing its square.
MAX_ANSWER, _MAX_PROSE, _MAX_BOXES = 1000, 3000, 20

_END_TOKEN = re.compile(r"<\|(?:eot_id|endoftext|im_end|im_start)\|>")
_NEXT_PROBLEM = re.compile(r"^[*#]* ?(?:Question|Problem|Q)\b ?\d*\**:", re.MULTILINE)
_COMMITS = re.compile(r"\\boxed|<answer>|#### ?\S?\d|[Aa]nswer(?: is|:)")
_BOX = re.compile(r"\\(?:boxed|fbox)(?:\s*\{|\s+(?P<bare>[^\s${}]+?)(?=[.,]?(?:[\s$]|\\[)\]]|$)))")
_BETWEEN_TAGS = re.compile(r">[\s,]*(?:(?:and|or)\s*)?")
# A heading such as "#### 2. Add them" is not GSM8K's marker.
_MARKER = re.compile(r"#### *(\S{0,3}\d[\d,./ ]*(?<![. ])%?(?: [a-z]+)?)\.? *$", re.MULTILINE)
_MARKUP = re.compile(r"\\[a-z]+|\\\W|[$*{}()]|\b[A-Za-z](?:_\{?\w+\}?)?\s*=\s*$")
_ALSO = re.compile(
    rf"(?:(?:[\w,]+ ){{0,3}}(?:and|or)|\. (?:Or|Alternatively))(?: {prose.PERHAPS})*"
)


class Box(NamedTuple):
    """What a box holds, and where the box lies in its text."""

    value: str
    begin: int
    end: int


def in_format(answer: str) -> str:
    """The shortest reply after ``PREFILL`` that gives ``answer``."""
    return f"</reasoning><answer>{answer}</answer>"


def own_turn(text: str) -> str:
    """A reply without spelled-out end tokens, and without problems that it went on to invent."""
    text = next((turn for turn in _END_TOKEN.split(text) if turn.strip()), "")
    commitment = _COMMITS.search(text)
    invented = commitment and _NEXT_PROBLEM.search(text, commitment.end())
    return text[: invented.start()] if invented else text


def tagged(text: str) -> str | None:
    """What the last answer tags hold, and those listed beside them. The last may be left open."""
    found: list[str] = []
    follows_on = False
    for part in text.split("<answer>")[1:]:
        inside, closing, after = part.partition("</answer")
        if re.search(r"\w", re.sub("boxed|answer", "", inside)):  # More than debris.
            found = [*found[: _MAX_BOXES * follows_on], inside.strip()]
        follows_on = bool(closing and _BETWEEN_TAGS.fullmatch(after)) and "\n" not in inside.strip()
    return " or ".join(dict.fromkeys(found)) or None


def _boxes(text: str) -> Iterator[Box]:
    """The outer boxes that hold something. One that lost its brace ends with its line."""
    done = 0
    for box in list(_BOX.finditer(text))[-_MAX_BOXES:]:
        if box.start() < done:
            continue
        value, end = box["bare"], box.end()
        if value is None:
            depth, rest = 1, text[end : end + MAX_ANSWER].partition("</answer")[0]
            for brace in re.finditer(r"\\.|[{}]", rest):
                if (depth := depth + {"{": 1, "}": -1}.get(brace[0], 0)) == 0:
                    value, end = rest[: brace.start()], end + brace.end()
                    break
            else:
                line = re.split(r"(?<=\S)\s*\n|</|\\boxed", rest)[0]
                value, end = line.rstrip("> "), end + len(line)
        if re.search(r"\w", value):
            yield Box(value.strip(), box.start(), done := end)


def _last_boxes(text: str) -> list[Box]:
    """The last box, with those that are listed beside it."""
    listed: list[Box] = []
    for box in _boxes(text):
        if listed:
            last = listed[-1]
            gap = " ".join(_MARKUP.sub(" ", text[last.end : box.begin]).split()).strip(" ,;/")
            if gap == "=":
                listed[-1] = Box(f"{last.value} = {box.value}", last.begin, box.end)
                continue
            if gap and not _ALSO.fullmatch(gap):
                listed.clear()
        listed.append(box)
    return listed


def boxed(text: str) -> list[str]:
    """The values in a text's last box, and in those that are listed beside it."""
    return [box.value for box in _last_boxes(text)]


def stated_values(text: str, any_sentence: bool = False) -> list[str]:
    """What a reply commits to. Several values are the parts of one answer, or else a hedge.

    The answer tags count if there are any, and else the whole reply. There, the later of the last
    box and the first ``#### number`` holds, unless a "final answer" overrules it. A reply with
    neither is read as prose.

    Args:
        any_sentence: take the last value even of a reply that comes to no conclusion.
    """
    reply = own_turn(text)
    inside = tagged(reply)
    text = inside or reply
    boxes, marker = _last_boxes(text), _MARKER.search(text)
    if marker and not (boxes and boxes[-1].end > marker.start()):
        boxes = [Box(marker[1], *marker.span())]
    if not boxes:
        words = re.sub(r"</?(?:answer|reasoning)>", "\n\n", text[-_MAX_PROSE:])
        return prose.concluded(words, any_sentence or inside is not None)
    rest = text[boxes[-1].end :][:MAX_ANSWER]
    return prose.final_answer(rest) or [box.value for box in boxes] + prose.alternatives(rest)
