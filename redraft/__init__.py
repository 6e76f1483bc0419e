"""Better openings and self-correction for diffusion language models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from redraft.backbones import load_backbone
    from redraft.errors import RedraftError
    from redraft.pipeline import Pipeline

__version__ = "0.1.0"
__all__ = ["Pipeline", "RedraftError", "__version__", "load_backbone"]

_HOMES = {"Pipeline": "pipeline", "RedraftError": "errors", "load_backbone": "backbones"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `redraft --help` does not wait for torch.
    if name == "metrics":
        return import_module("redraft.metrics")
    if name not in _HOMES:
        raise AttributeError(f"module 'redraft' has no attribute '{name}'")
    return getattr(import_module(f"redraft.{_HOMES[name]}"), name)
