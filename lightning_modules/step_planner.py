"""Train a step planner with binary cross-entropy on its own stored trajectories."""

from pathlib import Path
from typing import Any, Self

import torch
from lightning import LightningModule
from torch import Tensor
from torch.nn import functional as F

from redraft.datamodules.trajectories import TrajectoryBatch
from redraft.planning.recipe import StepRecipe, centre
from redraft.planning.step_network import StepArchitecture, StepNetwork
from redraft.planning.step_planner import StepPlanner

# Logits a nat: how far a trajectory's log-probability has to move to explain its reward.
SCALE = 0.3


class StepPlannerModule(LightningModule):
    """Predicts a trajectory's reward from how much likelier it has become since it was drawn.

    It never sees the backbone. Make one with ``continuing``. The arguments are plain data, so that
    ``load_from_checkpoint`` unpickles no class.
    """

    def __init__(
        self, planner: dict[str, Any], backbone: list[str], lr: float, weight_decay: float
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.saved, self.backbone = planner, (backbone[0], backbone[1])
        self.lr, self.weight_decay = lr, weight_decay
        self.network = StepNetwork(
            StepArchitecture(**planner["architecture"]), planner["hidden_size"]
        )

    @classmethod
    def continuing(cls, planner: StepPlanner, recipe: StepRecipe | None = None) -> Self:
        """With the weights of a planner that has a network."""
        (saved, weights), recipe = planner.stored(), recipe or StepRecipe()
        module = cls(saved, list(planner.backbone), recipe.lr, recipe.weight_decay)
        module.network.load_state_dict(weights)
        return module

    def planner(self) -> StepPlanner:
        """A frozen copy of the network as it is now, ready to decode with or to save."""
        return StepPlanner.restored(self.saved, self.network.state_dict(), backbone=self.backbone)

    def export(self, folder: str | Path, score: float | None = None) -> None:
        """Save the planner."""
        self.planner().save(folder)

    def training_step(self, batch: TrajectoryBatch) -> Tensor:
        seen, choice, trajectory, before = batch.decisions
        change = self.network.log_probability(seen, choice) - before
        logits = SCALE * torch.zeros_like(batch.labels).index_add(
            0, trajectory, change.to(batch.labels)
        )
        loss = F.binary_cross_entropy_with_logits(
            centre(logits, batch.labels, batch.prompts), batch.labels
        )
        self.log("train/bce", loss, batch_size=len(logits))
        return loss

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(self.parameters(), self.lr, weight_decay=self.weight_decay)
        total = max(1, self.trainer.estimated_stepping_batches)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / total)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]
