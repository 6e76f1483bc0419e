"""Bounds on the log-likelihood of a given text, from what the backbone makes of noisy copies."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from rapidfuzz.distance import Prefix
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.frame import room
from redraft.decoding.reader import Positions, Reader
from redraft.decoding.windows import Passage, window_batches
from redraft.diffusion.elbo import negative_elbo
from redraft.diffusion.sampling import top_positions
from redraft.errors import RedraftError
from redraft.hashing import digest


class Likelihood(NamedTuple):
    """``is_greedy``: whether every token is the model's first choice with all of them hidden."""

    log_probability: float
    is_greedy: bool


def nats(reader: Reader, noisy: Tensor, t: float | Tensor, counted: Tensor) -> Tensor:
    """``[B, L]`` terms of the negative ELBO, for the reader's windows at one time or at ``[B]``."""
    clean, noise = reader.state.tokens, reader.backbone.noise
    total = torch.zeros_like(clean, dtype=torch.float64)
    # Under pure masking a visible token weighs nothing.
    if len(wanted := Positions(counted & ((noisy == noise.mask_id) | bool(noise.p_uniform)))) == 0:
        return total
    times = t[:, None] if isinstance(t, Tensor) else total.new_tensor(t)
    x, z, time = (wanted.take(part) for part in (clean, noisy, times.expand_as(clean)))
    chunks = reader.backbone.predictions(reader.hidden(noisy, t, wanted))
    return wanted.put(
        total, torch.cat([negative_elbo(y, x[c], z[c], time[c], noise) for c, y in chunks])
    )


def nats_at_times(reader: Reader, times: Sequence[float]) -> Tensor:
    """Their mean over ``times``, at each of which every token is noised independently."""
    state, noise = reader.state, reader.backbone.noise
    total = torch.zeros_like(state.tokens, dtype=torch.float64)
    for point, t in enumerate(times):
        draws = state.frame.streams.uniform(total.shape[1], "elbo", point)
        noisy = noise.corrupt(state.tokens, total.new_tensor(t), draws)
        total += nats(reader, noisy, t, state.editable)
    return total / len(times)


def nats_at_counts(reader: Reader, draws: int) -> Tensor:
    """LLaDA's estimate: mask l of L tokens, with l spread evenly over 1..L, and weigh by L / l.

    It varies less than independent masks do. One token needs one draw, and is exact.
    """
    state, mask_id = reader.state, reader.backbone.noise.mask_id
    lengths, offset = state.editable.sum(1), state.frame.streams.uniform(1, "counts")[:, 0]
    own_draws = torch.where(lengths > 1, draws, 1)
    total = torch.zeros_like(state.tokens, dtype=torch.float64)
    for draw in range(int(own_draws.max())):
        count = ((draw + offset) * lengths / draws).long() + 1
        eligible = state.editable & (draw < own_draws)[:, None]
        hidden = top_positions(
            state.frame.streams.uniform(total.shape[1], "masks", draw), eligible, count[:, None]
        )
        total += nats(
            reader, state.tokens.masked_fill(hidden, mask_id), count.double() / lengths, hidden
        )
    return total / own_draws[:, None]


def split_ids(backbone: Backbone, context: str, continuation: str) -> tuple[list[int], list[int]]:
    """The ids of both. They are encoded as one text, and a token that spans the two is scored."""
    whole = backbone.codec.prompt(context, continuation)
    shared = Prefix.similarity(backbone.codec.prompt(context), whole)
    return whole[:shared], whole[shared:]


def _is_greedy(reader: Reader) -> Tensor:
    state, wanted = reader.state, Positions(reader.state.editable)
    noisy = reader.backbone.noise.prior(
        state.frame.streams.uniform(state.tokens.shape[1], "greedy")
    )
    chunks = reader.backbone.predictions(reader.hidden(noisy, 1.0, wanted))
    best = torch.cat([logits.argmax(-1) for _, logits in chunks])
    return (wanted.put(state.tokens, best) == state.tokens).all(1)


@torch.inference_mode()
def likelihoods(
    backbone: Backbone,
    pairs: Sequence[tuple[list[int], list[int]]],
    draws: int,
    seed: int,
    batch_size: int,
    checks_greedy: bool = False,
) -> Iterator[tuple[int, Likelihood]]:
    """Each pair's index and result, in any order. A context that does not fit loses its start."""
    passages = []
    for number, (context, tokens) in enumerate(pairs, 1):
        if (spare := room(backbone, len(tokens))) < 0:
            raise RedraftError(
                f"Example {number}: its continuation has {len(tokens):,} tokens, and the backbone "
                f"reads {room(backbone, 0):,}."
            )
        context = context[max(0, len(context) - spare) :]
        passages.append(
            Passage(str(number), digest(context), context, tokens, [True] * len(tokens))
        )
    yield from ((i, Likelihood(0.0, True)) for i, (_, tokens) in enumerate(pairs) if not tokens)
    times = [(point + 0.5) / draws for point in range(draws)]
    for windows, state in window_batches(backbone, passages, seed, batch_size):
        reader = Reader(backbone, state)
        terms = (
            nats_at_times(reader, times)
            if backbone.noise.p_uniform
            else nats_at_counts(reader, draws)
        )
        greedy = _is_greedy(reader).tolist() if checks_greedy else [False] * len(windows)
        reader.state.check()
        for window, total, is_greedy in zip(windows, terms.sum(1).tolist(), greedy, strict=True):
            yield window.passage, Likelihood(-total, is_greedy)
