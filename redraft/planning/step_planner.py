"""The planner that chooses at every step how many positions to reveal, and which."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from torch import Tensor

from redraft.decoding.orders import ORDERS, Order
from redraft.decoding.schedules import Step
from redraft.decoding.unmask import Unmask
from redraft.decoding.view import View
from redraft.diffusion.sampling import top_positions
from redraft.errors import RedraftError
from redraft.planning.observation import Observation
from redraft.planning.planner import Planner
from redraft.planning.step_network import StepArchitecture, StepNetwork
from redraft.plugins import resolve


@dataclass(frozen=True, kw_only=True)
class StepPlanner(Planner):
    """Adds what it has learned to the ranking of a base order.

    Attributes:
        network: None where training found nothing better than the base order.
        base: a built-in order's name, or a plug-in. A folder names no code, so there a plug-in is
            None, and the sampler must bring it again.
        threshold: the base order also reveals every position that is so probable.
        eos_anneal: for a sampler that sets none.
        steps: the largest budget in its training.
    """

    network: StepNetwork | None
    base: Any
    threshold: float | None
    eos_anneal: float
    steps: int

    kind = "step"
    reads_certainty = True

    @property
    def _order(self) -> Order:
        return resolve(self.base, ORDERS)

    def applied_to(self, sampler: Unmask) -> Unmask:
        own = not isinstance(sampler.order, str)
        if own != (not isinstance(self.base, str)) or (
            not own and sampler.order not in ("confidence", self.base)
        ):
            base = (
                f"sampler.order={self.base}"
                if isinstance(self.base, str)
                else "your own sampler.order"
            )
            raise RedraftError(f"This planner was trained on top of {base}, and needs that one.")
        planner = replace(self, base=sampler.order) if own else self
        if self.threshold and sampler.schedule == "even":  # As in ``base_orders``.
            sampler = replace(sampler, schedule="single")
        return replace(sampler, order=planner, eos_anneal=sampler.eos_anneal or self.eos_anneal)

    def score(self, logits: Tensor, tokens: Tensor, step: Step) -> Tensor:
        return self._order.score(logits, tokens, step)

    def _base_choice(self, view: View) -> Tensor:
        chosen = view.checked(self._order.choose(view)) & view.eligible
        return chosen | view.at_least(self.threshold) if self.threshold else chosen

    def observe(self, view: View) -> Observation:
        """What the network gets to see of a step."""
        return Observation.of(view, self._base_choice(view))

    def choose(self, view: View) -> Tensor:
        self.check(view.backbone.checkpoint.fingerprint)
        if self.network is None or view.step.closes_block:
            return self._base_choice(view)
        seen = self.observe(view)
        chosen = self.network.to(view.hidden.device).choose(seen)
        if view.step.total > self.steps:
            chosen = self._slowed(chosen, seen, view.step)
        return seen.marks(chosen, view.eligible.shape[1])

    def _slowed(self, chosen: Tensor, seen: Observation, step: Step) -> Tensor:
        """It has learned to hurry, so with more steps than in training it reveals fewer at a time.

        It keeps up with its base or with an even pace, or all would be left to the last step.
        """
        even = (seen.eligible.sum(1) / step.steps_left).ceil()
        count = (chosen.sum(1) * self.steps / step.total).ceil().maximum(even.minimum(seen.share))
        return top_positions(chosen * chosen.shape[1] - seen.rank, seen.eligible, count[:, None])

    def stored(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        base = {
            "base": self.base if isinstance(self.base, str) else None,
            "threshold": self.threshold,
            "eos_anneal": self.eos_anneal,
            "steps": self.steps,
        }
        if (network := self.network) is None:
            return base | {"architecture": None}, {}
        sizes = {"architecture": asdict(network.architecture), "hidden_size": network.hidden_size}
        return base | sizes, network.state_dict()

    @classmethod
    def restored(cls, saved: dict[str, Any], weights: dict[str, Tensor], **common: Any) -> Self:
        network = None
        if saved["architecture"] is not None:
            network = StepNetwork(StepArchitecture(**saved["architecture"]), saved["hidden_size"])
            network.eval().requires_grad_(False).load_state_dict(weights)
        if saved["base"] not in (None, *ORDERS):
            raise ValueError(f"there is no order {saved['base']!r}")
        return cls(
            network=network,
            **{name: saved[name] for name in ("base", "threshold", "eos_anneal", "steps")},
            **common,
        )
