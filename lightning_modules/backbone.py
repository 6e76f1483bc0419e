"""Train a small GIDD model on its evidence lower bound."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import torch
from lightning import LightningModule
from tokenizers import Tokenizer
from torch import Tensor

from redraft.backbones.base import Defaults
from redraft.backbones.dit import Dit, DitConfig
from redraft.backbones.gidd import gidd_codec, save
from redraft.datamodules.corpus import CorpusDataModule, NoisyBatch
from redraft.diffusion.elbo import negative_elbo
from redraft.diffusion.noise import Noise
from redraft.lightning_modules.muon import Muon
from redraft.tasks.corpus import BackboneRecipe

WARMUP_STEPS = 50
DECAY_SHARE = 0.4


class BackboneModule(LightningModule):
    """The prompt and any givens stay clean; the rest of the window is noised and predicted.

    Make one with ``for_data``. The arguments are plain data, so that ``load_from_checkpoint``
    unpickles no class, and a checkpoint holds all that ``export`` needs.
    """

    def __init__(
        self,
        shape: dict[str, Any],
        tokenizer: str,
        anchored: bool,
        defaults: dict[str, Any],
        lr: float,
        weight_decay: float,
        seed: int,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.codec = gidd_codec(Tokenizer.from_str(tokenizer), anchored)
        self.defaults, self.lr, self.weight_decay = Defaults(**defaults), lr, weight_decay
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.network = Dit(DitConfig(**shape))
        self.noise = Noise(shape["vocab_size"], self.codec.mask_id, shape["p_uniform"])

    @classmethod
    def for_data(cls, data: CorpusDataModule, recipe: BackboneRecipe | None = None) -> Self:
        """A new network of the recipe's sizes, with the vocabulary and the seed of ``data``."""
        corpus, codec, recipe = data.corpus, data.corpus.codec, recipe or BackboneRecipe()
        shape = DitConfig(
            vocab_size=len(codec.tokenizer),
            max_seq_len=corpus.longest_prompt + corpus.length,
            hidden_size=recipe.width,
            num_hidden_layers=recipe.layers,
            num_attention_heads=recipe.heads,
            timestep_cond_dim=max(recipe.width // 4, 1),
            p_uniform=recipe.p_uniform,
        )
        vocabulary = codec.tokenizer.backend_tokenizer.to_str(), bool(codec.empty_prompt)
        optimizer = recipe.lr, recipe.weight_decay
        return cls(asdict(shape), *vocabulary, asdict(corpus.defaults), *optimizer, data.seed)

    def export(self, folder: str | Path, score: float | None = None) -> None:
        """Write a checkpoint that ``load_backbone`` opens. ``score`` is its validation ELBO."""
        save(Path(folder), self.network, self.codec, self.defaults, validation_elbo=score)

    def loss(self, batch: NoisyBatch) -> Tensor:
        """The mean negative ELBO of a window's tokens, padding included, as GIDD was trained."""
        clean = batch.tokens.gather(1, batch.window)
        noisy = clean.where(batch.given, self.noise.corrupt(clean, batch.t[:, None], batch.draws))
        tokens = batch.tokens.scatter(1, batch.window, noisy)
        hidden = self.network(tokens, batch.t, at=batch.window)
        logits = self.network.output_layer.linear(hidden).flatten(0, 1).float()
        logits[:, self.noise.mask_id] = -torch.inf
        t = batch.t.repeat_interleave(clean.shape[1])
        nats = negative_elbo(logits, clean.flatten(), noisy.flatten(), t, self.noise)
        return nats[~batch.given.flatten()].mean()

    def training_step(self, batch: NoisyBatch) -> Tensor:
        loss = self.loss(batch)
        self.log("train/elbo", loss)
        return loss

    def validation_step(self, batch: NoisyBatch) -> None:
        self.log("val/elbo", self.loss(batch), batch_size=len(batch.t), prog_bar=True)

    def configure_optimizers(self) -> Any:
        blocks = self.network.blocks.named_parameters()
        matrices = [p for name, p in blocks if p.ndim == 2 and "adaLN" not in name]
        others = [p for p in self.parameters() if all(p is not matrix for matrix in matrices)]
        optimizer = Muon(matrices, others, self.lr, self.weight_decay)
        total = self.trainer.estimated_stepping_batches

        def rate(step: int) -> float:
            decay = (total - step) / (DECAY_SHARE * total) if 0 < total < math.inf else 1
            return min((step + 1) / WARMUP_STEPS, 1, decay)

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]
