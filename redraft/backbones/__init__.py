"""Frozen denoisers behind one interface. No remote code is ever run."""

from redraft.backbones.base import Backbone, load_backbone
from redraft.backbones.checkpoint import Checkpoint

__all__ = ["Backbone", "Checkpoint", "load_backbone"]
