"""Print what a job would cost."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from redraft.report.console import show


class Cost(NamedTuple):
    """A stage's forward passes, each of one sequence, and the bytes that it stores."""

    stage: str
    forwards: int
    size: int


def show_cost(costs: Sequence[Cost], seconds: float, device: torch.device, ranks: int) -> None:
    """``seconds`` is the time of a forward pass on ``device``."""
    total = Cost("in all", sum(cost.forwards for cost in costs), sum(cost.size for cost in costs))
    rows = [
        {
            "stage": stage,
            "forwards": f"{forwards:,}",
            "disk, GB": f"{size / 1e9:.3f}",
            "hours": f"{forwards * seconds / ranks / 3600:.3f}",
        }
        for stage, forwards, size in (*costs, total)
    ]
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "this CPU"
    notes = [
        f"The hours are for {ranks} rank(s) like {name}, at {1000 * seconds:.3g} ms a forward "
        "pass in one timed batch.",
        "Starting, fitting a planner, and scoring with other models come on top.",
    ]
    show({"tables": {"At most": rows}, "notes": notes})
