"""Train an opening planner with binary cross-entropy on stored hidden states."""

from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import torch
from lightning import LightningModule
from torch import Tensor
from torch.nn import functional as F

from redraft.datamodules.rollouts import OpeningBatch, RolloutsDataModule
from redraft.hashing import seed_from
from redraft.metrics.ranking import OpeningRanking
from redraft.planning.network import PlannerNetwork
from redraft.planning.opening_planner import OpeningPlanner
from redraft.planning.recipe import Recipe, centre


class PlannerModule(LightningModule):
    """Predicts each opening's reward. It never sees the backbone.

    Make one with ``for_data``. The arguments are plain data, so that ``load_from_checkpoint``
    unpickles no class.
    """

    def __init__(
        self,
        recipe: dict[str, Any],
        hidden_size: int,
        length: int,
        backbone: list[str],
        notes: dict[str, Any],
        seed: int,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.recipe, self.seed, self.notes = Recipe(**recipe), seed, notes
        self.backbone = backbone[0], backbone[1]
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.network = PlannerNetwork(self.recipe.architecture, hidden_size, length)
        # Every rank validates on every prompt, so there is nothing to gather.
        self.ranking = OpeningRanking(sync_on_compute=False)

    @classmethod
    def for_data(cls, data: RolloutsDataModule) -> Self:
        """A new network that fits these rollouts, by their recipe and seed."""
        entries, _, backbone, sampler, problems = data.rollouts
        forwards = sum(entry.forwards for entry in entries)
        notes = {"sampler": sampler, "prompts": len(entries), "forwards": forwards}
        notes["problems"] = list(problems)
        sizes = entries[0].hidden().shape[-1], entries[0].length
        return cls(
            asdict(replace(data.recipe, path=None)), *sizes, list(backbone), notes, data.seed
        )

    def planner(self, **notes: Any) -> OpeningPlanner:
        """A frozen copy of the network as it is now, ready to decode with or to save."""
        network = deepcopy(self.network).cpu().float().eval().requires_grad_(False)
        return OpeningPlanner(
            network=network,
            pool=self.recipe.inference_pool,
            backbone=self.backbone,
            training=self.notes | notes,
        )

    def export(self, folder: str | Path, score: float | None = None) -> None:
        """Save the planner. ``score`` is its validation accuracy."""
        self.planner(validation_accuracy=score).save(folder)

    def loss(self, scores: Tensor, batch: OpeningBatch) -> Tensor:
        """The BCE of the batch's ``[N]`` scores."""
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
        ranking = {f"val/{name}": value.float() for name, value in self.ranking.compute().items()}
        self.log_dict(ranking, prog_bar=True)
        self.ranking.reset()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Under mixed precision, Lightning cannot clip the gradients of a fused optimizer.
        fused = not self.trainer.gradient_clip_val
        lr, decay = self.recipe.lr, self.recipe.weight_decay
        return torch.optim.AdamW(self.parameters(), lr, weight_decay=decay, fused=fused)
