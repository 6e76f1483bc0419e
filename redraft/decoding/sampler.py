"""What the samplers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Self

from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.frame import Frame, pad
from redraft.decoding.infill import gap_count, sized, window_of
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

    def groups(
        self, backbone: Backbone, examples: Sequence[Example]
    ) -> list[tuple[Self, list[int]]]:
        """The numbers of the examples that can share a state, with their resolved sampler.

        Its ``length`` is that of their gaps, so that no schedule depends on a row's neighbours.
        """
        sampler = self.suited_to(examples).resolved(backbone)
        length, groups = sampler.shape[0], dict[int, list[int]]()
        for index, example in enumerate(examples):
            groups.setdefault(gap_count(example.infill or [], length), []).append(index)
        return [
            (replace(sampler, length=gaps) if gaps else sampler, group)
            for gaps, group in groups.items()
        ]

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
            window: ``[B, length]`` ids, of which only the masks are filled. By default, the
                examples' ``infill``, or else all masks.
        """
        (length, steps), mask_id = self.shape, backbone.noise.mask_id
        prompts = [backbone.codec.prompt(e.messages or e.prompt, e.prefill) for e in examples]
        backbone.codec.warn_if_unreadable(prompts)
        streams = Streams.of(seed, [example.key for example in examples])
        ids = [example.id for example in examples]
        if examples[0].infill:
            rows = [window_of(backbone.codec, sized(e.infill or [], length)) for e in examples]
            frame = Frame.around(backbone, ids, prompts, list(map(len, rows)), streams)
            frame, window = replace(frame, infills=True), pad(rows, 0).to(backbone.device)
        else:
            frame = Frame.around(backbone, ids, prompts, [length] * len(ids), streams)
        window = frame.canvas.new_full((len(ids), length), mask_id) if window is None else window
        masked = window == mask_id
        return self.scheduled(State.start(frame, window, masked, masked, steps))

    def scheduled(self, state: State) -> State:
        """A starting state with the sampler's schedule, if it has one."""
        return state

    @abstractmethod
    def step(self, backbone: Backbone, state: State) -> State:
        """The next state. After the last step, no mask is left."""

    def run(self, backbone: Backbone, state: State) -> Iterator[State]:
        """Yield the state after every step."""
        return decode(partial(self.step, backbone), state)
