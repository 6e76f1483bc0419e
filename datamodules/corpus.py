"""Batches for training a backbone. A step's batch depends on the seed and the step alone."""

import random
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from redraft.datamodules.sharding import Indices, rank_and_size
from redraft.decoding.frame import pad
from redraft.diffusion.sampling import Streams
from redraft.errors import RedraftError
from redraft.hashing import seed_from
from redraft.tasks.corpus import Corpus

# An epoch is the stretch between two validations and checkpoints.
STEPS_PER_EPOCH = 250
VALIDATION_BATCHES = 8
# The ELBO's weights grow without bound towards both ends of time.
TIME_MARGIN = 0.01


class NoisyBatch(NamedTuple):
    """``tokens`` is ``[B, T]``, and ``t`` ``[B]``.

    The ``window``'s positions, its noise ``draws`` and which of it is ``given`` are ``[B, L]``.
    """

    tokens: Tensor
    window: Tensor
    t: Tensor
    draws: Tensor
    given: Tensor


class CorpusDataModule(LightningDataModule):
    """Lays each pair out as GIDD expects: prompt, text, then end tokens to the full length.

    An epoch is 250 batches, and no batch comes twice. The ranks share ``batch_size``.
    """

    def __init__(self, corpus: Corpus, batch_size: int | None = None, seed: int = 0) -> None:
        super().__init__()
        self.corpus, self.batch_size, self.seed = corpus, batch_size or 64, seed

    def batch(self, step: int, held_out: bool) -> NoisyBatch:
        """The whole batch of a step, with times spread evenly over its rows."""
        corpus, size = self.corpus, self.batch_size
        rng = random.Random(seed_from(self.seed, step, held_out))
        pairs = [corpus.draw(rng, held_out) for _ in range(size)]
        rows, starts = [p.prompt + p.window for p in pairs], [[len(p.prompt)] for p in pairs]
        given = torch.zeros(size, corpus.length, dtype=torch.bool)
        given[
            [row for row, p in enumerate(pairs) for _ in p.given],
            [at for p in pairs for at in p.given],
        ] = True
        spread = (torch.arange(size) + rng.random()) / size
        streams = Streams(torch.tensor([rng.getrandbits(63) for _ in pairs]))
        return NoisyBatch(
            tokens=pad(rows, corpus.codec.end_ids[0], corpus.longest_prompt + corpus.length),
            window=torch.tensor(starts) + torch.arange(corpus.length),
            t=TIME_MARGIN + (1 - 2 * TIME_MARGIN) * spread,
            draws=streams.uniform(corpus.length),
            given=given,
        )

    def train_dataloader(self) -> DataLoader[Any]:
        rank, ranks = rank_and_size(self)
        if self.batch_size < ranks:
            raise RedraftError(f"batch_size is shared by the {ranks} ranks, and cannot be less.")

        def next_steps() -> range:
            done = self.trainer.fit_loop.total_batch_idx + 1 if self.trainer else 0
            return range(done, done + STEPS_PER_EPOCH)

        def own_rows(step: int) -> NoisyBatch:
            return NoisyBatch(*(part[rank::ranks] for part in self.batch(step, held_out=False)))

        return _loader(next_steps, own_rows)

    def val_dataloader(self) -> DataLoader[Any]:
        return _loader(lambda: range(VALIDATION_BATCHES), lambda step: self.batch(step, True))


def _loader(steps: Callable[[], range], make: Any) -> DataLoader[Any]:
    every_step = cast(Dataset[int], range(sys.maxsize))
    return DataLoader(every_step, batch_size=None, sampler=Indices(steps), collate_fn=make)
