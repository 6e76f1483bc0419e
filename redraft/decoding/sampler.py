"""What the samplers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Self

from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.frame import Frame
from redraft.decoding.state import State, decode
from redraft.diffusion.sampling import Streams
from redraft.settings import Length, Steps, settings
from redraft.tasks.example import Example


@settings
class Sampler(ABC):
    """Fills the masks of a window of ``length`` in ``steps``. None is the backbone's default."""

    steps: Steps | None = None
    length: Length | None = None

    def resolved(self, backbone: Backbone) -> Self:
        """With the backbone's defaults in place of None."""
        unset = {field.name for field in fields(self) if getattr(self, field.name) is None}
        return replace(self, **{k: v for k, v in vars(backbone.defaults).items() if k in unset})

    def suited_to(self, examples: Sequence[Example]) -> Self:
        """With the defaults that depend on what is asked in place of None."""
        return self

    @property
    def shape(self) -> tuple[int, int]:
        """The length and the steps of a resolved sampler."""
        if self.length is None or self.steps is None:
            raise ValueError("Call resolved(backbone) first.")
        return self.length, self.steps

    def start(
        self,
        backbone: Backbone,
        examples: Sequence[Example],
        seed: int,
        window: Tensor | None = None,
    ) -> State:
        """The state before the first step.

        Args:
            window: ``[B, length]`` ids, of which only the masks are filled. By default, all masks.
        """
        (length, steps), mask_id = self.shape, backbone.noise.mask_id
        prompts = [backbone.codec.prompt(e.messages or e.prompt, e.prefill) for e in examples]
        backbone.codec.warn_if_unreadable(prompts)
        streams = Streams.of(seed, [example.key for example in examples])
        ids = [example.id for example in examples]
        frame = Frame.around(backbone, ids, prompts, [length] * len(ids), streams)
        window = frame.canvas.new_full((len(ids), length), mask_id) if window is None else window
        return self.scheduled(
            State.start(frame, window, window == mask_id, window == mask_id, steps)
        )

    def scheduled(self, state: State) -> State:
        """A starting state with the sampler's schedule, if it has one."""
        return state

    @abstractmethod
    def step(self, backbone: Backbone, state: State) -> State:
        """The next state. After the last step, no mask is left."""

    def run(self, backbone: Backbone, state: State) -> Iterator[State]:
        """Yield the state after every step."""
        return decode(partial(self.step, backbone), state)
