"""Better openings and self-correction for diffusion language models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from redraft.backbones import load_backbone
    from redraft.errors import RedraftError
    from redraft.pipeline import Pipeline
    from redraft.runs.training import collect_rollouts, train_planner

__version__ = "0.1.0"
__all__ = ["Pipeline", "RedraftError", "collect_rollouts", "load_backbone", "train_planner"]

_HOMES = {
    "Pipeline": "pipeline",
    "RedraftError": "errors",
    "collect_rollouts": "runs.training",
    "load_backbone": "backbones",
    "train_planner": "runs.training",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `redraft --help` does not wait for torch.
    if name in ("callbacks", "datamodules", "lightning_modules", "metrics", "tasks"):
        return import_module(f"redraft.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'redraft' has no attribute '{name}'")
    return getattr(import_module(f"redraft.{_HOMES[name]}"), name)
