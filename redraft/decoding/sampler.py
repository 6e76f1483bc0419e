"""What the two samplers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Self

from pydantic import PositiveInt

from redraft.backbones import Backbone
from redraft.decoding.frame import Frame
from redraft.decoding.state import State
from redraft.settings import settings


@settings
class Sampler(ABC):
    """Fills a window of ``length`` masks in ``steps`` steps. None is the backbone's default."""

    steps: PositiveInt | None = None
    length: PositiveInt | None = None

    def resolved(self, backbone: Backbone) -> Self:
        """With the backbone's defaults in place of None."""
        unset = {field.name for field in fields(self) if getattr(self, field.name) is None}
        return replace(self, **{k: v for k, v in vars(backbone.defaults).items() if k in unset})

    @property
    def shape(self) -> tuple[int, int]:
        """The length and the steps of a resolved sampler."""
        if self.length is None or self.steps is None:
            raise ValueError("Call resolved(backbone) first.")
        return self.length, self.steps

    @abstractmethod
    def run(self, frame: Frame) -> Iterator[State]:
        """Yield the state after every step. The last holds no mask."""
