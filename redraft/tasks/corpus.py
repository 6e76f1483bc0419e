"""Training data for a small backbone: generated arithmetic, or a user's own text."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from redraft.backbones.base import Defaults
from redraft.backbones.codec import Codec
from redraft.backbones.gidd import END, MASK, UNKNOWN, gidd_codec
from redraft.errors import RedraftError
from redraft.settings import Layers, Size, settings
from redraft.tasks import chains
from redraft.tasks.example import Example

# Short chains teach the arithmetic sooner than the long ones that are tested.
SHORT_CHAINS, SHORT_SHARE = range(1, chains.LENGTHS.start), 0.3
MAX_WEIGHTS = 10**9

Pair = tuple[list[int], list[int]]


@settings
class BackboneRecipe:
    """The options under ``model``. The defaults made the bundled backbone.

    ``vocab_size`` applies to a text file alone.
    """

    width: Size = 64
    layers: Layers = 4
    heads: Size = 4
    length: Size = 24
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


def arithmetic_corpus(length: int = BackboneRecipe().length) -> Corpus:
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
        return codec.prompt(chain.question), codec.encode(chain.worked_answer(rng))

    # Few steps, to leave the planner and correction something to do.
    return Corpus(codec, draw, length, longest + 3, Defaults(length, steps=5, eos_anneal=3.0))


def text_corpus(examples: Sequence[Example], length: int, vocab_size: int) -> Corpus:
    """The drafts, in pieces of ``length`` tokens of a byte-level vocabulary learned from them."""
    rows = [(example.prompt, example.draft) for example in examples if example.draft]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size - 2, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator((text for row in rows for text in row), trainer)
    tokenizer.add_special_tokens([END, MASK])
    codec = gidd_codec(tokenizer, anchored=True)
    encoded = ((codec.prompt(prompt), codec.encode(draft)) for prompt, draft in rows)
    pieces = [(p, ids[i : i + length]) for p, ids in encoded for i in range(0, len(ids), length)]
    if len(pieces) < 2:
        raise RedraftError("task.path holds too little text: training needs two lines or more.")
    splits = {True: pieces[::20], False: [piece for i, piece in enumerate(pieces) if i % 20]}
    longest_prompt = max(len(prompt) for prompt, _ in pieces)
    sizes = length, longest_prompt, Defaults(length, steps=length)
    return Corpus(codec, lambda rng, held_out: rng.choice(splits[held_out]), *sizes)
