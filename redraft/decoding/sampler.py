"""What the samplers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import ClassVar, Self

from pydantic import NonNegativeFloat
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.frame import Frame, pad
from redraft.decoding.infill import gap_count, sized, window_of
from redraft.decoding.state import State, decode
from redraft.diffusion.sampling import Streams
from redraft.errors import RedraftError
from redraft.settings import Length, Steps, settings
from redraft.tasks.example import Example


@settings
class Sampler(ABC):
    """Fills the masks of a window of ``length`` in ``steps``. None is the backbone's default.

    Attributes:
        guidance: w in the logits u + (1 + w)(c - u), where u comes from a second forward pass with
            the prompt masked.
    """

    steps: Steps | None = None
    length: Length | None = None
    guidance: NonNegativeFloat = 0.0

    needs_masks: ClassVar[bool] = True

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
        self.check(backbone, examples)
        if examples[0].infill:
            rows = [window_of(backbone.codec, sized(e.infill or [], length)) for e in examples]
        else:
            rows = [[mask_id] * self.window_length(backbone, len(prompt)) for prompt in prompts]
        frame = Frame.around(backbone, ids, prompts, list(map(len, rows)), streams, self.grid)
        frame = replace(frame, infills=bool(examples[0].infill), guidance=self.guidance)
        window = (
            pad(rows, backbone.codec.end_ids[0]).to(backbone.device) if window is None else window
        )
        editable = window == mask_id
        if not backbone.noise.has_masks:
            window = backbone.noise.prior(frame.streams.uniform(window.shape[1], "start")).where(
                editable, window
            )
        return self.scheduled(State.start(frame, window, window == mask_id, editable, steps))

    @property
    def grid(self) -> int | None:
        """The length of the blocks that it decodes in, if it does."""
        return None

    @property
    def fewest_steps(self) -> int:
        """The fewest in which it can fill the window."""
        return 1

    @property
    def stops_early(self) -> bool:
        """Whether a text can be final before the last step, and then stops."""
        return False

    def window_length(self, backbone: Backbone, prompt_length: int) -> int:
        """``length``, or more where the last block has to be whole. The surplus is dropped."""
        if self.grid and backbone.blocks_from_start:
            return self.shape[0] + -(prompt_length + self.shape[0]) % self.grid
        return self.shape[0]

    def check(self, backbone: Backbone, examples: Sequence[Example]) -> None:
        """Refuse what this backbone cannot do."""
        if backbone.sight == "blocks" and not self.grid:
            raise RedraftError("This backbone only decodes block by block. Use sampler=unmask.")
        if backbone.sight != "all" and examples[0].infill:
            raise RedraftError(
                "This backbone decodes from the left, and cannot see the text after a gap."
            )
        if not backbone.noise.has_masks and (self.needs_masks or self.guidance):
            raise RedraftError(
                "This backbone has never seen a mask. Use sampler=adaptive or sampler=ancestral, "
                "with no guidance."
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
