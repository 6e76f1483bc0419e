"""Answer a prompt several times, with a step planner's random choices, and keep those choices."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.nn import functional as F

from redraft.backbones import Backbone
from redraft.decoding.infill import records_of
from redraft.decoding.state import State, decode
from redraft.decoding.unmask import Unmask
from redraft.diffusion.sampling import Streams
from redraft.hashing import seed_from
from redraft.planning.observation import Observation
from redraft.planning.rollouts import Reward, distinct_rewards, distinct_rows
from redraft.planning.step_network import StepNetwork
from redraft.planning.step_planner import StepPlanner
from redraft.tasks.example import Example


class Decisions(NamedTuple):
    """M steps: what was ``chosen``, ``[M, G]``, and each one's trajectory and log-probability."""

    seen: Observation
    chosen: Tensor
    trajectory: Tensor
    log_probability: Tensor

    def tensors(self) -> dict[str, Tensor]:
        """Flat, by name."""
        return self.seen._asdict() | {name: getattr(self, name) for name in self._fields[1:]}

    @classmethod
    def of(cls, tensors: dict[str, Tensor]) -> "Decisions":
        """The inverse of ``tensors``."""
        seen = Observation(*(tensors[name] for name in Observation._fields))
        return cls(seen, *(tensors[name] for name in cls._fields[1:]))

    @classmethod
    @torch.autocast("cpu", enabled=False)  # In bfloat16, it refuses to join float16 tensors.
    def joined(cls, parts: Sequence["Decisions"]) -> "Decisions":
        """One after another. Narrower ones get further positions, which are not eligible."""
        width, flat = max(part.chosen.shape[1] for part in parts), [p.tensors() for p in parts]

        def widened(name: str, x: Tensor) -> Tensor:
            if x.ndim == 1 or x.shape[1] == width:
                return x
            last_rank = width - 1 if name == "rank" else 0
            return F.pad(x, (0, 0) * (x.ndim - 2) + (0, width - x.shape[1]), value=last_rank)

        return cls.of(
            {name: torch.cat([widened(name, part[name]) for part in flat]) for name in flat[0]}
        )


@dataclass
class Trajectories:
    """A prompt's rewards, and the decisions behind them: none where all rewards agree."""

    fingerprint: str
    rewards: list[float]
    forwards: int
    decisions: Decisions | None


def explore(
    backbone: Backbone,
    sampler: Unmask,
    examples: Sequence[Example],
    seed: int,
    reward: Reward,
    count: int,
    label: object,
) -> list[Trajectories]:
    """``count`` trajectories of each example, under a resolved sampler whose order is a planner.

    Trajectories share their forward passes for as long as they agree. Another ``label`` makes
    other choices.
    """
    planner, start = cast(StepPlanner, sampler.order), sampler.start(backbone, examples, seed)
    rows = torch.arange(len(examples) * count, device=backbone.device)
    salts = rows.new_tensor([seed_from(label, number) for number in range(count)])
    noise = Streams((start.frame.streams.keys[:, None] ^ salts).flatten())
    made: list[Decisions] = []

    def step(state: State) -> State:
        first, group = distinct_rows(state)
        if (view := sampler.predict(backbone, state[first])) is None:
            return sampler.step(backbone, state)  # It has no work, and costs nothing.
        chosen = view.eligible[group]
        if not view.step.closes_block:
            seen = planner.observe(view).rows(group)
            network = cast(StepNetwork, planner.network).to(backbone.device)
            choice = network.choose(seen, noise.uniform(seen.rank.shape[1], view.step.number))
            chosen, live = seen.marks(choice, chosen.shape[1]), seen.eligible.any(1)
            every = Decisions(seen, choice, rows, network.log_probability(seen, choice))
            made.append(Decisions.of({k: x[live].cpu() for k, x in every.tensors().items()}))
        paid = view.reader.state
        forwards = state.forwards.index_copy(0, first, paid.forwards)
        return sampler.reveal(replace(paid[group], forwards=forwards), view[group], chosen)

    (state,) = deque(decode(step, start[rows // count]), 1)
    repeated = [example for example in examples for _ in range(count)]
    records = records_of(backbone.codec, repeated, state, sampler.shape[0])
    rewards = distinct_rewards(reward, repeated, [record.text for record in records])
    flat, results = Decisions.joined(made).tensors() if made else None, []
    for number, example in enumerate(examples):
        own, decisions = slice(number * count, (number + 1) * count), None
        if flat and len(set(rewards[own])) > 1:
            kept = {k: x[flat["trajectory"] // count == number] for k, x in flat.items()}
            decisions = Decisions.of(kept | {"trajectory": kept["trajectory"] % count})
        forwards = sum(record.forwards for record in records[own])
        results.append(Trajectories(example.fingerprint, rewards[own], forwards, decisions))
    return results
