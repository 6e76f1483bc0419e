"""What correction did to a text, word by word."""

import re

from rapidfuzz.distance import Levenshtein

from redraft.records import Record

_PIECES = re.compile(r"\s+|\w+|[^\w\s]")


def word_diff(before: str, after: str) -> list[list[str]]:
    """Runs in order: ``[kept]``, or ``[removed, added]``."""
    if before == after:
        return [[before]]
    old, new = _PIECES.findall(before), _PIECES.findall(after)
    runs: list[list[str]] = []
    # The hint makes the time grow with the number of edits, and not with the square of the length.
    for edit in Levenshtein.opcodes(old, new, score_hint=64):
        removed = "".join(old[edit.src_start : edit.src_end])
        added = "".join(new[edit.dest_start : edit.dest_end])
        if edit.tag == "equal":
            runs.append([removed])
        elif runs and len(runs[-1]) == 2:
            runs[-1] = [runs[-1][0] + removed, runs[-1][1] + added]
        else:
            runs.append([removed, added])
    return runs


def diff_of(record: Record) -> list[list[str]]:
    """The same for a record. Edits that were only suggested show too."""
    if not record.edits:
        return word_diff(record.draft, record.text)
    runs, done = [], 0
    for edit in record.edits:
        runs += [[record.draft[done : edit.span[0]]], [edit.old, edit.new]]
        done = edit.span[1]
    return [*runs, [record.draft[done:]]]
