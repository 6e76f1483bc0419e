"""Train the planner with binary cross-entropy on stored hidden states."""

import torch
from lightning import LightningModule
from torch import Tensor
from torch.nn import functional as F

from redraft.datamodules.rollouts import OpeningBatch
from redraft.hashing import seed_from
from redraft.metrics.ranking import OpeningRanking
from redraft.planning.network import PlannerNetwork
from redraft.planning.recipe import Recipe, centre


class PlannerModule(LightningModule):
    """Predicts each opening's reward. It never sees the backbone."""

    def __init__(self, network: PlannerNetwork, recipe: Recipe, seed: int) -> None:
        super().__init__()
        self.network, self.recipe, self.seed = network, recipe, seed
        # Every rank validates on every prompt, so there is nothing to gather.
        self.ranking = OpeningRanking(sync_on_compute=False)

    def loss(self, scores: Tensor, batch: OpeningBatch) -> Tensor:
        logits = centre(scores, batch.labels, batch.prompts) if self.recipe.centre else scores
        return F.binary_cross_entropy_with_logits(logits, batch.labels)

    def on_train_epoch_start(self) -> None:
        # Dropout then draws the same in a resumed run as in an unbroken one.
        torch.manual_seed(seed_from(self.seed, self.current_epoch, self.global_rank))

    def training_step(self, batch: OpeningBatch) -> Tensor:
        loss = self.loss(self.network(batch.hidden, batch.positions), batch)
        self.log("train/bce", loss)
        return loss

    def validation_step(self, batch: OpeningBatch) -> None:
        scores = self.network(batch.hidden, batch.positions)
        self.log("val/bce", self.loss(scores, batch), batch_size=len(scores), prog_bar=True)
        self.ranking.update(scores, batch.labels, batch.prompts)

    def on_validation_epoch_end(self) -> None:
        self.log_dict(
            {f"val/{k}": v.float() for k, v in self.ranking.compute().items()}, prog_bar=True
        )
        self.ranking.reset()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        recipe = self.recipe
        return torch.optim.AdamW(
            self.parameters(), recipe.lr, weight_decay=recipe.weight_decay, fused=True
        )
