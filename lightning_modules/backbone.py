"""Train a small GIDD model on its evidence lower bound."""

from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor

from redraft.backbones.dit import Dit
from redraft.datamodules.corpus import NoisyBatch
from redraft.elbo import negative_elbo
from redraft.muon import Muon
from redraft.noise import Noise

WARMUP_STEPS = 50
DECAY_SHARE = 0.4


class BackboneModule(LightningModule):
    """The prompt stays clean; the window after it is noised and predicted."""

    def __init__(self, network: Dit, noise: Noise, lr: float, weight_decay: float) -> None:
        super().__init__()
        self.network, self.noise = network, noise
        self.lr, self.weight_decay = lr, weight_decay

    def loss(self, batch: NoisyBatch) -> Tensor:
        """The mean negative ELBO of a window's tokens, padding included, as GIDD was trained."""
        clean = batch.tokens.gather(1, batch.window)
        noisy = self.noise.corrupt(clean, batch.t[:, None], batch.draws)
        hidden = self.network(
            batch.tokens.scatter(1, batch.window, noisy), batch.t, at=batch.window
        )
        logits = self.network.output_layer.linear(hidden).flatten(0, 1)
        logits[:, self.noise.mask_id] = -torch.inf
        t = batch.t.repeat_interleave(clean.shape[1])
        return negative_elbo(logits, clean.flatten(), noisy.flatten(), t, self.noise).mean()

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
        optimizer, total = (
            Muon(matrices, others, self.lr, self.weight_decay),
            self.trainer.max_steps,
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer,
            lambda step: min((step + 1) / WARMUP_STEPS, 1, (total - step) / (DECAY_SHARE * total)),
        )
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]
