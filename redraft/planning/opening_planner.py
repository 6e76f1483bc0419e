"""The planner of Kim et al., which chooses the first step's positions."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from redraft.decoding.unmask import Unmask
from redraft.decoding.view import View
from redraft.errors import RedraftError
from redraft.planning.network import Architecture, PlannerNetwork
from redraft.planning.openings import Pool, marks_of
from redraft.planning.planner import Planner


@dataclass(frozen=True, kw_only=True)
class OpeningPlanner(Planner):
    """Scores a pool of openings, and takes the best."""

    network: PlannerNetwork
    pool: Pool

    kind = "opening"

    def applied_to(self, sampler: Unmask) -> Unmask:
        return replace(sampler, opener=self)

    def with_candidates(self, count: int) -> Self:
        """Choosing from a pool of this size."""
        return replace(self, pool=replace(self.pool, size=count))

    def check(self, fingerprint: str, length: int | None = None) -> None:
        """Refuse another backbone or window than those of training."""
        super().check(fingerprint)
        if length not in (None, self.network.length):
            raise RedraftError(
                f"This planner was trained on a window of sampler.length={self.network.length}, "
                f"not {length}."
            )

    def choose(self, view: View) -> Tensor:
        if view.reader.state.frame.infills:
            raise RedraftError(
                "This planner opens an empty window, and cannot fill gaps in a text."
            )
        batch, length = view.eligible.shape
        self.check(view.backbone.checkpoint.fingerprint, length)
        network, device = self.network.to(view.hidden.device), view.hidden.device
        hidden = view.hidden.unflatten(0, (batch, -1))
        embedded = network.embed(hidden, torch.arange(hidden.shape[1], device=device))
        openings, rows = self.pool.openings(view), torch.arange(batch, device=device)
        scores = network.rate(embedded[rows[:, None, None], openings].flatten(0, 1))
        return marks_of(openings[rows, scores.view(batch, -1).argmax(1)], length)

    def stored(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        network = self.network
        sizes = {"hidden_size": network.hidden_size, "length": network.length}
        parts = {"architecture": asdict(network.architecture), "pool": asdict(self.pool)}
        return sizes | parts, network.state_dict()

    @classmethod
    def restored(cls, saved: dict[str, Any], weights: dict[str, Tensor], **common: Any) -> Self:
        architecture = Architecture(**saved["architecture"])
        network = PlannerNetwork(architecture, saved["hidden_size"], saved["length"])
        network.load_state_dict(weights)
        return cls(
            network=network.eval().requires_grad_(False), pool=Pool(**saved["pool"]), **common
        )
