"""Text to token ids and back. What a user wrote is never read as a special token."""

import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

from tokenizers import Encoding, Tokenizer

from redraft.backbones.chat_template import chat_ids
from redraft.errors import RedraftError
from redraft.records import Chat

BROKEN_CHARACTER = "\ufffd"


class Rendered(str):
    """A prompt that has been through any chat template already, and may spell special tokens."""


class Codec:
    """A tokenizer, with the ids and the prompt format of its backbone."""

    def __init__(
        self,
        tokenizer: Any,
        *,
        mask_id: int,
        end_ids: Iterable[int | None],
        start_id: int | None = None,
        empty_prompt: Iterable[int | None] = (),
    ) -> None:
        """``start_id`` goes before a plain prompt, and ``empty_prompt`` stands in for none."""
        self.tokenizer = tokenizer
        self.chats = bool(tokenizer.chat_template)
        self.mask_id = mask_id
        self.start_id = start_id
        self.empty_prompt = [id_ for id_ in empty_prompt if id_ is not None]
        self.template_options: dict[str, Any] = {}
        self.end_ids = tuple(dict.fromkeys(id_ for id_ in end_ids if id_ is not None))
        # GPT-2 names its end token as the unknown one, and never needs that.
        unknown = tokenizer.unk_token_id
        self.unknown_id: int | None = None if unknown in self.end_ids else unknown
        added = {id_ for id_, token in tokenizer.added_tokens_decoder.items() if token.special}
        self.special_ids = frozenset({mask_id, *self.end_ids, *tokenizer.all_special_ids, *added})
        self.sorted_special_ids = tuple(sorted(self.special_ids))
        self._plain = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._plain.no_truncation()
        self._plain.no_padding()
        self._plain.encode_special_tokens = True

    def _encoding(self, text: str) -> Encoding:
        return self._plain.encode(text, add_special_tokens=False)

    def encode(self, text: str) -> list[int]:
        """The ids of plain text."""
        return self.located(text)[0]

    def located(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids of plain text, and the span of characters that each stands for."""
        encoding, unknown = self._encoding(text), self.unknown_id
        ids = encoding.ids
        if unknown is not None:  # A word-level vocabulary finds "[MASK]" as an ordinary word.
            ids = [unknown if id_ in self.special_ids else id_ for id_ in ids]
        return ids, encoding.offsets

    def decode(self, ids: Sequence[int]) -> str:
        """The text of ``ids``, without special tokens."""
        return self._plain.decode([id_ for id_ in ids if id_ not in self.special_ids])

    def mostly_unknown(self, ids: Sequence[int]) -> bool:
        """Whether the vocabulary lacks over a third of a text, so that a model cannot read it."""
        return 3 * sum(id_ == self.unknown_id for id_ in ids) > len(ids)

    def warn_if_unreadable(self, texts: Iterable[Sequence[int]]) -> None:
        """Warn if any of these texts is ``mostly_unknown``."""
        if any(map(self.mostly_unknown, texts)):
            warnings.warn(
                "Most words of some texts are not in this backbone's vocabulary, so it can neither "
                "answer nor correct them. For English, try backbone=roberta.",
                stacklevel=1,
            )

    def content(self, window: Sequence[int]) -> slice:
        """Where a window's text lies: after leading special tokens, before the next end token."""
        begin = next((i for i, id_ in enumerate(window) if id_ not in self.special_ids), 0)
        ends = (i for i in range(begin, len(window)) if window[i] in self.end_ids)
        return slice(begin, next(ends, len(window)))

    def padded(self, window: Sequence[int]) -> list[int]:
        """A window with padding in place of all that follows the end token of its text."""
        kept = list(window[: self.content(window).stop + 1])
        return kept + [self.end_ids[0]] * (len(window) - len(kept))

    def text(self, window: Sequence[int]) -> str:
        """The text of a generation window."""
        return self.decode(window[self.content(window)])

    def prompt(self, prompt: str | Chat, prefill: str = "") -> list[int]:
        """The ids before the window: a chat, or text as a user's turn, then the reply's start."""
        if not prompt:
            return self.empty_prompt + self.encode(prefill)
        if isinstance(prompt, Rendered):
            ids = self.tokenizer(prompt + prefill, add_special_tokens=False)["input_ids"]
            return [self.start_id] * (
                self.start_id is not None and ids[0] not in self.special_ids
            ) + ids
        if self.chats:
            chat = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
            return chat_ids(self.tokenizer, chat, prefill, self.encode, **self.template_options)
        if not isinstance(prompt, str):
            raise RedraftError("A chat of several turns needs a backbone with a chat template.")
        return ([] if self.start_id is None else [self.start_id]) + self.encode(prompt + prefill)

    @cached_property
    def pieces(self) -> list[str]:
        """The text of each id by itself."""
        return self._plain.decode_batch([[i] for i in range(self._plain.get_vocab_size())])

    @cached_property
    def fragment_ids(self) -> frozenset[int]:
        """The ids that hold only some of a character's bytes."""
        return frozenset(i for i, piece in enumerate(self.pieces) if BROKEN_CHARACTER in piece)

    @cached_property
    def writable_ids(self) -> list[int]:
        """The ids of whole characters that are not special."""
        banned = self.fragment_ids | self.special_ids
        return [i for i in range(len(self.pieces)) if i not in banned]

    def split_characters(self, text: str) -> set[int]:
        """The positions of the tokens of ``text`` that share a character with another."""
        spans = enumerate(pairwise(self._encoding(text).offsets))
        return {at + n for at, ((_, end), (begin, _)) in spans if begin < end for n in (0, 1)}

    def rewrite(self, text: str, before: Sequence[int], after: Sequence[int]) -> str:
        """``text``, whose ids were ``before``, with the ids that differ in ``after`` replaced.

        All else comes back byte for byte, even if the tokenizer folds case, spaces or accents.
        """
        spans, pieces, copied = self._encoding(text).offsets, [], 0
        for changed, run in groupby(range(len(before)), key=lambda i: before[i] != after[i]):
            if not changed:
                continue
            positions = list(run)
            first, last = positions[0], positions[-1]
            old, new = (self.continuation(ids, first, last + 1) for ids in (before, after))
            begin = spans[first - 1][1] if first else 0
            source = text[begin : spans[last][1]]
            if source != old and _indent(old) == _indent(new):
                new = _indent(source) + new.lstrip()
            pieces += [text[copied:begin], new]
            copied = spans[last][1]
        return "".join([*pieces, text[copied:]])

    def continuation(self, ids: Sequence[int], begin: int, end: int) -> str:
        """What ``ids[begin:end]`` add to the text, with any space that their decoder puts first."""
        context = max(begin - 1, 0)
        lead, whole = (self._plain.decode(list(ids[context:i]), False) for i in (begin, end))
        return whole.removeprefix(lead)


def _indent(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]
