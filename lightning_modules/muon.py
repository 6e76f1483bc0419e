"""Muon for the hidden matrices and Adam for the rest, in one optimizer.

``torch.optim.Muon`` iterates in bfloat16, which is about 100 times slower on most CPUs.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor


def orthogonalize(matrix: Tensor) -> Tensor:
    """Push every singular value of ``[m, n]`` towards one, by five Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.7750 * gram) @ x
    return x


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum for ``matrices``, scaled so that both halves share one rate."""

    def __init__(
        self, matrices: Iterable[Tensor], others: Iterable[Tensor], lr: float, weight_decay: float
    ) -> None:
        groups = [
            {"params": list(matrices), "muon": True, "weight_decay": weight_decay},
            {"params": list(others), "muon": False, "weight_decay": 0.0},
        ]
        super().__init__(groups, {"lr": lr})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            direction = self._muon if group["muon"] else self._adam
            for parameter in group["params"]:
                update = direction(parameter.grad, self.state[parameter])
                parameter.data.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.data.add_(update, alpha=-group["lr"])
        return loss

    @staticmethod
    def _muon(grad: Tensor, state: dict[str, Any]) -> Tensor:
        mean = state.setdefault("mean", torch.zeros_like(grad)).lerp_(grad, 0.05)
        return orthogonalize(grad.lerp(mean, 0.95)) * (0.2 * max(grad.shape) ** 0.5)

    @staticmethod
    def _adam(grad: Tensor, state: dict[str, Any]) -> Tensor:
        step = state["step"] = state.get("step", 0) + 1
        mean = state.setdefault("mean", torch.zeros_like(grad)).lerp_(grad, 0.1)
        square = state.setdefault("square", torch.zeros_like(grad)).lerp_(grad.square(), 0.01)
        return mean / (1 - 0.9**step) / ((square / (1 - 0.99**step)).sqrt() + 1e-8)
