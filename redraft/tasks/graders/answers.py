"""The reasoning-then-answer format: how it is asked for, and how an answer is found in it."""

import re
from typing import NamedTuple

FORMAT = (
    "Think it through between <reasoning> and </reasoning>, "
    "then give the result between <answer> and </answer>"
)
BOXED = FORMAT + ", inside \\boxed{}."
PREFILL = "<reasoning>"

_END_OF_TURN = re.compile(r"<\|(?:eot_id|endoftext|im_end)\|>")
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
# An answer is short. The bound keeps a text of ten thousand open boxes from costing its square.
MAX_ANSWER = 1000


class Answer(NamedTuple):
    """``text`` is empty if the reply marks no answer. One that is not boxed may be a sentence."""

    text: str
    boxed: bool


def without_end_tokens(text: str) -> str:
    """Drafts saved by other tools often spell out their end tokens."""
    return _END_OF_TURN.sub("", text)


def last_box(text: str) -> str | None:
    """What the last box holds, passing over boxes that are empty or never closed."""
    for box in reversed(list(_BOX.finditer(text))[-20:]):
        depth, rest = 1, text[box.end() : box.end() + MAX_ANSWER]
        for brace in re.finditer(r"\\.|[{}]", rest):
            depth += {"{": 1, "}": -1}.get(brace[0], 0)
            if depth == 0:
                if (inside := rest[: brace.start()].strip()).strip(". "):
                    return inside
                break
    return None


def _unclosed_box(text: str) -> str | None:
    """The rest of the line in a box that lost its closing brace."""
    *before, inside = _BOX.split(text[-MAX_ANSWER:])
    line = re.split("\n|</", inside.strip())[0].rstrip("> ")
    return line if before and re.search(r"\w", line) else None


def last_tagged(text: str) -> str | None:
    """What the last answer tags hold. The window may have cut off the closing one."""
    for part in reversed(text.split("<answer>")[1:]):
        if inside := part.partition("</answer>")[0].strip():
            return inside
    return None


def final_answer(text: str) -> Answer:
    """The box in the answer tags; else the last box anywhere; else what the tags hold."""
    text = without_end_tokens(text)
    tagged = last_tagged(text)
    boxed = last_box(tagged or "") or last_box(text) or _unclosed_box(tagged or text)
    return Answer(boxed, True) if boxed else Answer((tagged or "")[-MAX_ANSWER:], False)
