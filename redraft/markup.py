"""Where a text has prose, and where it has code, LaTeX or markup. Any text is read as Markdown."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.token import Token

Span = tuple[int, int]

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_BRACES = r"\{(?:[^{}\n]|\{(?:[^{}\n]|\{[^{}\n]*+\}?)*+\}?)*+\}?"
# What is never closed runs on to the end, as it does in an answer that was cut off.
_LATEX = re.compile(
    r"\$\$.*?(?:\$\$|\Z)|\\\[.*?(?:\\\]|\Z)|\\\(.*?(?:\\\)|\n\s*\n|\Z)"
    r"|\\begin\{([\w*]+)\}.*?(?:\\end\{\1\}|\Z)"
    rf"|\$(?!\s)[^$\n]+(?<!\s)\$(?!\d)|\\[A-Za-z]+(?:{_BRACES})*",
    re.DOTALL,
)
_FRONT_MATTER = re.compile(r"\A(---|\+\+\+)\r?\n.*?\n\1(?=\r?\n|\Z)", re.DOTALL)
_CODE_ELEMENT = re.compile(r"<(code|kbd|pre|samp|tt)\b.*?(?:</\1>|\Z)", re.DOTALL)
_ENDS_A_LINE = re.compile(r"""(?:[.!?:]["'”’)\]*_]*\s*|\\|  )\Z""")
# No one wraps text at fewer characters than this.
_NARROWEST = 40


@dataclass
class Structure:
    """A text's parts, as spans of characters.

    Attributes:
        runs: what reads as one text: the lines of a hard-wrapped paragraph, or else one line or
            table cell. The markers of headings, lists, quotes and tables lie between them.
        labels: the runs that are headings or cells, by their first spans.
        containers: the outermost blocks that lose their meaning if they are cut between lines.
    """

    runs: list[list[Span]] = field(default_factory=list)
    code: list[Span] = field(default_factory=list)
    latex: list[Span] = field(default_factory=list)
    markup: list[Span] = field(default_factory=list)
    labels: set[Span] = field(default_factory=set)
    containers: list[Span] = field(default_factory=list)


def _recording(rule: Callable[[Any, bool], bool], kind: str) -> Callable[[Any, bool], bool]:
    """The parser's inline tokens have no positions, so its rules note what they consume."""

    def recorded(state: Any, silent: bool) -> bool:
        begin, matched = state.pos, rule(state, silent)
        if matched and not silent and state.src is state.env["source"]:
            state.env["found"].append((kind, begin, state.pos))
        return matched

    return recorded


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable("table")
    parser.core.ruler.disable("inline")
    parser.inline.ruler.at("backticks", _recording(rules_inline.backtick, "code"))
    for name in ("link", "image", "autolink", "html_inline"):
        parser.inline.ruler.at(name, _recording(getattr(rules_inline, name), "markup"))
    return parser


def _runs(text: str, spans: list[Span], lines: list[Span]) -> Iterator[list[Span]]:
    """A paragraph's ``spans``, which lie on ``lines``, cut wherever a writer ended a line."""
    width, run = max(_NARROWEST, *(end - begin for begin, end in lines)), spans[:1]
    for (begin, end), span in zip(lines, spans[1:], strict=False):
        following = text[slice(*span)]
        is_full = end - begin + 1 + len(following.partition(" ")[0]) > width
        if _ENDS_A_LINE.search(text, max(begin, end - 8), end) or not (
            following[:1].islower() or is_full
        ):
            yield run
            run = []
        run.append(span)
    yield run


def _add_inline(
    found: Structure, text: str, token: Token, lines: list[Span], is_label: bool
) -> None:
    """Find an inline token's content on its ``lines``, and note its runs, code and markup."""
    spans, places = [], list[int]()
    after = found.runs[-1][-1][1] if found.runs else 0  # The cells of a table share a line.
    for content, (begin, end) in zip(token.content.split("\n"), lines, strict=False):
        if (start := text.find(bare := content.strip(), max(begin, after), end)) < 0:
            return  # The parser has unescaped something, so this is left alone.
        spans.append((start, start + len(bare)))
        first = start - content.index(bare)
        places += range(first, first + len(content) + 1)
    notes: dict[str, Any] = {"source": token.content, "found": []}
    _parser().inline.parse(token.content, _parser(), notes, [])
    for kind, begin, end in notes["found"]:
        getattr(found, kind).append((places[begin], places[end - 1] + 1))
    found.runs += _runs(text, spans, lines)
    found.labels.update(spans * is_label)


def structure(text: str) -> Structure:
    """Parse a text.

    Example:
        >>> found = structure("# Use `ls`")
        >>> found.runs, found.code
        ([[(2, 10)]], [(6, 10)])
    """
    found, every_line = Structure(), [match.span(1) for match in _LINE.finditer(text)]
    tokens = _parser().parse(text)
    for number, token in enumerate(tokens):
        if not token.map or not (lines := every_line[slice(*token.map)]):
            continue
        whole = lines[0][0], lines[-1][1]
        if token.level == 0 and token.type != "paragraph_open":
            found.containers.append(whole)
        if token.type == "inline" and token.content:
            _add_inline(found, text, token, lines, tokens[number - 1].type != "paragraph_open")
        elif token.type in ("fence", "code_block", "html_block"):
            (found.markup if token.type == "html_block" else found.code).append(whole)
            found.runs += ([line] for line in lines)
    found.markup += (match.span() for match in _FRONT_MATTER.finditer(text))
    no_code = "".join(_blanked(text, found.code))  # A dollar sign in code opens no formula.
    found.code += (match.span() for match in _CODE_ELEMENT.finditer(no_code))
    found.latex += (match.span() for match in _LATEX.finditer(no_code))
    return found


def _blanked(text: str, spans: list[Span]) -> Iterator[str]:
    for (_, done), (begin, end) in pairwise([(0, 0), *spans, (len(text), len(text))]):
        yield text[done:begin] + " " * (end - begin)


def lock(marks: bytearray, span: Span) -> None:
    """Mark the characters of a span."""
    marks[slice(*span)] = b"\1" * (span[1] - span[0])


def paragraphs(text: str) -> list[Span]:
    """Spans of whole lines that can each be mended alone. Most are one line, or one paragraph."""
    found, joined = structure(text), bytearray(len(text))
    wrapped = [(run[0][0], run[-1][1]) for run in found.runs]
    for span in (*wrapped, *found.containers, *found.code, *found.latex, *found.markup):
        lock(joined, span)
    cuts = [match.start() for match in re.finditer("\n", text) if not joined[match.start()]]
    return [(cut + 1, end) for cut, end in pairwise([-1, *cuts, len(text)])]
