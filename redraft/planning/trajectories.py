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
from redraft.planning.rollouts import Reward, distinct_rewards, distinct_rows, stop_settled
from redraft.planning.step_network import Choice, StepNetwork
from redraft.planning.step_planner import StepPlanner
from redraft.tasks.example import Example


class Decisions(NamedTuple):
    """M decisions, with the ``[M]`` numbers of their trajectories and their log-probabilities."""

    seen: Observation
    choice: Choice
    trajectory: Tensor
    log_probability: Tensor

    def tensors(self) -> dict[str, Tensor]:
        """Flat, by name."""
        own = {"trajectory": self.trajectory, "log_probability": self.log_probability}
        return {**self.seen._asdict(), **self.choice._asdict(), **own}

    @classmethod
    def of(cls, tensors: dict[str, Tensor]) -> "Decisions":
        """The inverse of ``tensors``."""
        seen, choice = ([tensors[name] for name in part._fields] for part in (Observation, Choice))
        return cls(
            Observation(*seen), Choice(*choice), tensors["trajectory"], tensors["log_probability"]
        )

    @classmethod
    def joined(cls, parts: Sequence["Decisions"]) -> "Decisions":
        """One after another. Narrower ones get positions that are not eligible, and picks of -1."""

        def cat(name: str, tensors: list[Tensor]) -> Tensor:
            if tensors[0].ndim == 1:
                return torch.cat(tensors)
            width, filler = max(x.shape[1] for x in tensors), -(name == "picks")
            return torch.cat(
                [
                    F.pad(x, (0, 0) * (x.ndim - 2) + (0, width - x.shape[1]), value=filler)
                    for x in tensors
                ]
            )

        flat = [part.tensors() for part in parts]
        return cls.of({name: cat(name, [part[name] for part in flat]) for name in flat[0]})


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
        state = stop_settled(state, backbone.codec, sampler)
        first, group = distinct_rows(state)
        if (view := sampler.predict(backbone, state[first])) is None:
            return state.advance(state.tokens, state.masked)
        chosen = view.eligible[group]
        if not view.step.closes_block:
            seen = planner.observe(view).rows(group)
            network = cast(StepNetwork, planner.network).to(backbone.device)
            choice = network.choose(seen, noise, view.step.number)
            chosen, live = choice.marks(seen, chosen.shape[1]), seen.eligible.any(1)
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
