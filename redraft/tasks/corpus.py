"""Training data for a small backbone: generated arithmetic, or a user's own text."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from redraft.backbones.base import Defaults
from redraft.backbones.codec import Codec
from redraft.backbones.gidd import END, MASK, UNKNOWN, gidd_codec
from redraft.errors import RedraftError
from redraft.settings import Layers, Size, settings
from redraft.tasks import chains
from redraft.tasks.base import Task
from redraft.tasks.example import Example

# Short chains teach the arithmetic sooner than the long ones that are tested.
SHORT_CHAINS, SHORT_SHARE = range(1, chains.LENGTHS.start), 0.3
MAX_WEIGHTS, MAX_ANSWER_TOKENS = 10**9, 4096

DEFAULT_LENGTH = 24


class Pair(NamedTuple):
    """The ids of a prompt and of its window. ``given`` are the window's positions to keep clean."""

    prompt: list[int]
    window: list[int]
    given: Sequence[int] = ()


@settings
class BackboneRecipe:
    """The options under ``model``. The defaults made the bundled backbone.

    Attributes:
        length: of the window. None is the longest answer, or 24 for arithmetic and plain text.
        vocab_size: of a vocabulary that is learned from the texts.
    """

    width: Size = 64
    layers: Layers = 4
    heads: Size = 4
    length: Size | None = None
    vocab_size: Annotated[int, Field(ge=258, le=1 << 18)] = 1024
    p_uniform: Annotated[float, Field(ge=0, lt=1)] = 0.1
    steps: PositiveInt = 7000
    lr: PositiveFloat = 6e-3
    weight_decay: NonNegativeFloat = 0.05

    def __post_init__(self) -> None:
        if self.width % (2 * self.heads):
            raise ValueError(f"width must be a multiple of twice the heads, {2 * self.heads}")
        if 12 * self.layers * self.width**2 > MAX_WEIGHTS:
            raise ValueError(f"its width and layers are over the limit of {MAX_WEIGHTS:,} weights")


@dataclass(frozen=True)
class Corpus:
    """``draw(rng, held_out)`` gives the ids of a prompt, and at most ``length`` more."""

    codec: Codec
    draw: Callable[[random.Random, bool], Pair]
    length: int
    longest_prompt: int
    defaults: Defaults


def arithmetic_corpus(length: int = DEFAULT_LENGTH) -> Corpus:
    """Endless worked chains. Test problems are never drawn, not even for validation."""
    longest = chains.LENGTHS[-1]
    if length < 2 * longest + 3:
        raise RedraftError(
            f"model.length must be at least {2 * longest + 3}, to hold a worked answer."
        )
    vocabulary = {word: id_ for id_, word in enumerate([*chains.words(), UNKNOWN, END, MASK])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, UNKNOWN))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(
        Regex(chains.TOKEN_PATTERN), "removed", invert=True
    )
    codec = gidd_codec(tokenizer)

    def draw(rng: random.Random, held_out: bool) -> Pair:
        lengths = SHORT_CHAINS if rng.random() < SHORT_SHARE else chains.LENGTHS
        chain = chains.random_chain(rng, held_out=False, lengths=lengths)
        return Pair(codec.prompt(chain.question), codec.encode(chain.worked_answer(rng)))

    # Few steps, to leave the planner and correction something to do.
    return Corpus(codec, draw, length, longest + 3, Defaults(length, steps=5, eos_anneal=3.0))


def _byte_level(texts: Iterable[str], vocab_size: int) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size - 2, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.add_special_tokens([END, MASK])
    return tokenizer


def _characters(alphabet: str) -> Tokenizer:
    vocabulary = {token: id_ for id_, token in enumerate([*alphabet, UNKNOWN, END, MASK])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, UNKNOWN))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\S"), "removed", invert=True)
    tokenizer.decoder = decoders.Fuse()
    return tokenizer


def _corpus(codec: Codec, pairs: Sequence[Pair], length: int) -> Corpus:
    """Every twentieth pair is for validation."""
    if len(pairs) < 2:
        raise RedraftError("task.path holds too little text: training needs two lines or more.")
    splits = {True: pairs[::20], False: [pair for i, pair in enumerate(pairs) if i % 20]}
    sizes = length, max(len(pair.prompt) for pair in pairs), Defaults(length, steps=length)
    return Corpus(codec, lambda rng, held_out: rng.choice(splits[held_out]), *sizes)


def text_corpus(examples: Sequence[Example], length: int, vocab_size: int) -> Corpus:
    """The drafts, in pieces of ``length`` tokens of a byte-level vocabulary learned from them."""
    rows = [(example.prompt, example.draft) for example in examples if example.draft]
    codec = gidd_codec(_byte_level((text for row in rows for text in row), vocab_size), True)
    encoded = ((codec.prompt(prompt), codec.encode(draft)) for prompt, draft in rows)
    pieces = [
        Pair(p, ids[i : i + length]) for p, ids in encoded for i in range(0, len(ids), length)
    ]
    return _corpus(codec, pieces, length)


def answer_corpus(task: Task, examples: Sequence[Example], recipe: BackboneRecipe) -> Corpus:
    """Each prompt with its whole answer: its draft, or else the task's own right reply."""
    replies = [task.reply(e.fields) if e.draft is None else e.draft for e in examples]
    rows = [(e, reply) for e, reply in zip(examples, replies, strict=True) if reply]
    if not rows:
        raise RedraftError(
            "The rows have no answers to learn. Name their column with task.columns.draft=NAME."
        )
    texts = (text for e, reply in rows for text in (e.prompt + e.prefill, reply))
    tokenizer = (
        _characters(task.alphabet) if task.alphabet else _byte_level(texts, recipe.vocab_size)
    )
    codec, pairs = gidd_codec(tokenizer, anchored=True), []
    for example, reply in rows:
        # With one token a character, the given pieces lie in the reply where they do in the window.
        pieces = example.infill if example.infill and task.alphabet else []
        marks = "".join("x" * len(p) if isinstance(p, str) else "-" * (p or 0) for p in pieces)
        given = [at for at, mark in enumerate(marks) if mark == "x"]
        pairs.append(
            Pair(codec.prompt(example.prompt, example.prefill), codec.encode(reply), given)
        )
    longest = max(len(pair.window) for pair in pairs)
    if longest > (recipe.length or MAX_ANSWER_TOKENS):
        raise RedraftError(
            f"The longest answer has {longest:,} tokens, over the window of "
            f"{recipe.length or MAX_ANSWER_TOKENS:,}. Raise model.length, or shorten it."
        )
    return _corpus(codec, pairs, recipe.length or longest)
