"""Finish a prompt from many openings, and label each with the reward of its answer.

Four savings change no label: all openings share the first forward pass, equal openings are
run once, trajectories that meet go on as one, and a trajectory stops once its text is settled.
"""

from collections import deque
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass, replace
from typing import TypeVar, cast

import torch
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.orders import Order, Random
from redraft.decoding.state import State, decode
from redraft.decoding.unmask import Unmask
from redraft.decoding.view import View
from redraft.errors import RedraftError
from redraft.hashing import digest
from redraft.planning.openings import Pool, marks_of
from redraft.tasks.example import Example

T = TypeVar("T")
Reward = Callable[[Sequence[Example], Sequence[str]], list[float]]


@dataclass
class Rollout:
    """The training data of one prompt, whose first C openings were finished.

    Attributes:
        fingerprint, question: hashes of its example, and of the part that the backbone sees.
        hidden: ``[W, D]``, the states of the first step's W eligible positions.
        openings: ``[P, K]`` positions, for the whole pool.
        answers, labels: the C texts and their rewards.
    """

    fingerprint: str
    question: str
    length: int
    hidden: Tensor
    openings: Tensor
    answers: list[str]
    labels: list[float]
    forwards: int


def question_of(example: Example) -> str:
    """A hash of what decides an example's answers. Its gold answer does not."""
    return digest(example.key, example.prompt, example.prefill)


def distinct_rows(state: State) -> tuple[Tensor, Tensor]:
    """The first of each set of equal rows, and for every row the number of its set."""
    cache = [] if state.frame.cache is None else [state.frame.cache.slots[:, None]]
    rows = torch.cat([state.frame.rows[:, None], state.tally[:, None], state.tokens, *cache], 1)
    distinct, group = rows.unique(dim=0, return_inverse=True)
    every = torch.arange(len(rows), device=rows.device)
    return every[: len(distinct)].scatter_reduce(0, group, every, "amin", include_self=False), group


def step_once_each(step: Callable[[State], State], state: State) -> State:
    """``step``, taken once for each distinct row. The first of equal rows pays for it."""
    first, group = distinct_rows(state)
    after = step(state[first])
    return replace(after[group], forwards=state.forwards.index_copy(0, first, after.forwards))


def distinct_rewards(
    reward: Reward, examples: Sequence[Example], texts: Sequence[str]
) -> list[float]:
    """The reward of each example's text. A repeated one is graded once."""
    keys = [(id(example), text) for example, text in zip(examples, texts, strict=True)]
    distinct = dict(zip(keys, examples, strict=True))
    rewards = reward(list(distinct.values()), [text for _, text in distinct])
    return list(map(dict(zip(distinct, rewards, strict=True)).__getitem__, keys))


def _missing(table: Sequence[Sized], rows: list[int], size: int) -> tuple[list[int], list[int]]:
    """The row and the index of each entry that ``rows`` lack to have ``size``."""
    cells = [(row, index) for row in rows for index in range(len(table[row]), size)]
    return [row for row, _ in cells], [index for _, index in cells]


def _extend(table: Sequence[list[T]], rows: list[int], values: list[T]) -> None:
    for row, value in zip(rows, values, strict=True):
        table[row].append(value)


class Explorer:
    """One first forward pass on a batch of prompts, from which any opening can be finished."""

    def __init__(
        self,
        backbone: Backbone,
        sampler: Unmask,
        examples: Sequence[Example],
        seed: int,
        reward: Reward,
    ) -> None:
        if any(example.infill for example in examples):
            raise RedraftError(
                "An opening needs an empty window. For infilling, use planner=default."
            )
        if backbone.blocks_from_start:
            raise RedraftError(
                "An opening needs a whole first block, and in this backbone's the prompt takes a "
                "part. Use planner=default."
            )
        self.backbone, self.examples, self.reward = backbone, examples, reward
        self.sampler = sampler.resolved(backbone)
        start = self.sampler.start(backbone, examples, seed)
        self.view = cast(View, self.sampler.predict(backbone, start))

    def answers(self, prompts: list[int], chosen: Tensor) -> list[str]:
        """The texts of N ``prompts`` whose first steps reveal ``[N, L]`` ``chosen``."""
        if not prompts:
            return []
        view, reader = self.view, self.view.reader
        rows = torch.tensor(prompts, device=chosen.device)
        state = replace(reader.state[rows], forwards=torch.zeros_like(rows))
        state = replace(self.sampler.reveal(state, view[rows], chosen), on_schedule=False)
        (state,) = deque(decode(self._step, state), 1) or [state]
        state.check()
        reader.charge(torch.zeros_like(reader.state.forwards).index_add_(0, rows, state.forwards))
        return [self.backbone.codec.text(window) for window in state.tokens.tolist()]

    def _step(self, state: State) -> State:
        return step_once_each(lambda rows: self.sampler.step(self.backbone, rows), state)

    def labels(self, prompts: list[int], texts: Sequence[str]) -> list[float]:
        """The reward of each prompt's text."""
        return distinct_rewards(self.reward, [self.examples[row] for row in prompts], texts)

    def collect(
        self, pool: Pool, give_up_after: int | None = None, known: Sequence[list[str]] = ()
    ) -> list[Rollout]:
        """Label a pool. A prompt whose first ``give_up_after`` labels are equal gets no more.

        Args:
            known: for each prompt, the first answers of an earlier collection. They are only
                graded again.
        """
        openings, length = pool.openings(self.view), self.sampler.shape[0]
        answers = [list(texts) for texts in known or [[]] * len(openings)]
        labels: list[list[float]] = [[] for _ in answers]
        rows = list(range(len(answers)))
        for size in (min(give_up_after or pool.size, pool.size), pool.size):
            prompts, indices = _missing(answers, rows, size)
            _extend(
                answers,
                prompts,
                self.answers(prompts, marks_of(openings[prompts, indices], length)),
            )
            prompts, indices = _missing(labels, rows, size)
            texts = [answers[row][index] for row, index in zip(prompts, indices, strict=True)]
            _extend(labels, prompts, self.labels(prompts, texts) if prompts else [])
            rows = [row for row in rows if len(set(labels[row])) > 1]
        hidden = self.view.hidden.unflatten(0, (len(openings), -1))
        forwards = self.view.reader.state.forwards.tolist()
        parts = zip(self.examples, hidden, openings, answers, labels, forwards, strict=True)
        return [Rollout(e.fingerprint, question_of(e), length, *rest) for e, *rest in parts]

    def baselines(self, pool: Pool, planned: Sequence[float]) -> list[dict[str, float]]:
        """Each prompt's reward under four arms that differ in the opening alone.

        ``planned`` are the planner's. The oracle is the best of the other three and of ``pool``.
        """
        rows, length = list(range(len(planned))), self.sampler.shape[0]
        orders: dict[str, Order] = {"confidence": self.view.order, "random_opening": Random()}
        chosen = torch.cat([order.choose(self.view) for order in orders.values()])
        rewards = self.labels(rows * 2, self.answers(rows * 2, chosen))
        arms = [dict(zip(orders, rewards[row :: len(rows)], strict=True)) for row in rows]
        best = [max(planned[row], *arms[row].values()) for row in rows]
        for openings in pool.openings(self.view).split(8, 1):
            if not (rows := [row for row in rows if best[row] < 1]):
                break
            prompts = [row for row in rows for _ in range(openings.shape[1])]
            texts = self.answers(prompts, marks_of(openings[rows].flatten(0, 1), length))
            for row, reward in zip(prompts, self.labels(prompts, texts), strict=True):
                best[row] = max(best[row], reward)
        return [
            a | {"planner": p, "oracle": b} for a, p, b in zip(arms, planned, best, strict=True)
        ]
