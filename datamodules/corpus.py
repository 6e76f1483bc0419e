"""Batches for training a backbone. A step's batch depends on the seed and the step alone."""

import random
from typing import Any, NamedTuple, cast

import torch
from lightning import LightningDataModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from redraft.decoding.frame import pad
from redraft.hashing import seed_from
from redraft.sampling import Streams
from redraft.tasks.corpus import Corpus

# An epoch is the stretch between two validations and checkpoints.
STEPS_PER_EPOCH = 250
VALIDATION_BATCHES = 8
# The ELBO's weights grow without bound towards both ends of time.
TIME_MARGIN = 0.01


class NoisyBatch(NamedTuple):
    """``tokens`` ``[B, T]``; ``window`` positions and noise ``draws`` ``[B, L]``; ``t`` ``[B]``."""

    tokens: Tensor
    window: Tensor
    t: Tensor
    draws: Tensor


class CorpusDataModule(LightningDataModule):
    """Lays each pair out as GIDD expects: prompt, text, then end tokens to the full length."""

    trainer: Trainer

    def __init__(self, corpus: Corpus, batch_size: int, seed: int) -> None:
        super().__init__()
        self.corpus, self.batch_size, self.seed = corpus, batch_size, seed

    def batch(self, step: int, held_out: bool) -> NoisyBatch:
        corpus, size = self.corpus, self.batch_size
        rng = random.Random(seed_from(self.seed, step, held_out))
        pairs = [corpus.draw(rng, held_out) for _ in range(size)]
        rows = [prompt + text for prompt, text in pairs]
        spread = (torch.arange(size) + rng.random()) / size
        return NoisyBatch(
            tokens=pad(rows, corpus.codec.end_ids[0], corpus.longest_prompt + corpus.length),
            window=torch.tensor([[len(prompt)] for prompt, _ in pairs])
            + torch.arange(corpus.length),
            t=TIME_MARGIN + (1 - 2 * TIME_MARGIN) * spread,
            draws=Streams(torch.tensor([rng.getrandbits(63) for _ in pairs])).uniform(
                corpus.length
            ),
        )

    def train_dataloader(self) -> DataLoader[Any]:
        first = self.trainer.global_step
        own = slice(self.trainer.global_rank, None, self.trainer.world_size)
        return _loader(
            range(first, min(first + STEPS_PER_EPOCH, self.trainer.max_steps)),
            lambda step: NoisyBatch(*(part[own] for part in self.batch(step, held_out=False))),
        )

    def val_dataloader(self) -> DataLoader[Any]:
        return _loader(range(VALIDATION_BATCHES), lambda step: self.batch(step, held_out=True))


def _loader(steps: range, make: Any) -> DataLoader[Any]:
    return DataLoader(cast(Dataset[int], steps), batch_size=None, collate_fn=make)
