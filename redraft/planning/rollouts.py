"""Finish a prompt from many openings, and label each with the reward of its answer.

Four savings change no label: all openings share the first forward pass, equal openings are
run once, trajectories that meet go on as one, and a trajectory stops once its text is settled.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from redraft.backbones.codec import Codec
from redraft.decoding.frame import Frame
from redraft.decoding.orders import Order, Random
from redraft.decoding.state import State
from redraft.decoding.unmask import Unmask
from redraft.planning.openings import Pool, marks_of, positions_of
from redraft.tasks import Example

Reward = Callable[[Sequence[Example], Sequence[str]], list[float]]


@dataclass(frozen=True)
class Rollouts:
    """The training data of a batch of prompts.

    Attributes:
        hidden: ``[B, W, D]``, the states of the first step's W eligible positions.
        openings: ``[B, C, K]`` positions.
        labels: ``[B, C]`` rewards; NaN for an opening that was not run.
        forwards: ``[B]``, what each prompt cost.
    """

    fingerprints: list[str]
    length: int
    hidden: Tensor
    openings: Tensor
    labels: Tensor
    forwards: Tensor


def settled(tokens: Tensor, codec: Codec) -> Tensor:
    """``[B]``: whether a window holds no mask before the end token that closes its text."""
    special = torch.isin(tokens, tokens.new_tensor(sorted(codec.special_ids)))
    closing = torch.isin(tokens, tokens.new_tensor(codec.end_ids)) & ((~special).cumsum(1) > 0)
    return ~((tokens == codec.mask_id) & (closing.cumsum(1) == 0)).any(1)


class Explorer:
    """One first forward pass on a batch of prompts, from which any opening can be finished."""

    def __init__(
        self, sampler: Unmask, frame: Frame, examples: Sequence[Example], reward: Reward
    ) -> None:
        self.sampler, self.examples, self.reward = sampler, examples, reward
        first, *self.later_steps = sampler.plan()
        self.start = sampler.prepare(State.masked(frame, sampler.shape[0]), first)
        self.view = sampler.look(self.start, first)
        self.forwards = torch.ones_like(frame.start)

    def opening_of(self, order: Order) -> Tensor:
        """``[B, K]``, the positions that ``order`` would reveal first."""
        return positions_of(order.choose(self.view), self.view.step.reveals)

    def labels(self, openings: Tensor, wanted: Tensor | None = None) -> Tensor:
        """``[B, C]`` rewards for ``[B, C, K]`` openings; NaN for prompts not ``wanted``."""
        labels = torch.full(openings.shape[:2], torch.nan, device=openings.device)
        rows = torch.arange(len(openings), device=openings.device)
        rows = rows if wanted is None else rows[wanted]
        if len(rows) and openings.shape[1]:
            prompts = rows.repeat_interleave(openings.shape[1])
            windows = self._finish(prompts, openings[rows].flatten(0, 1))
            texts = map(self.view.backbone.codec.text, windows.tolist())
            answers = list(zip(prompts.tolist(), texts, strict=True))
            distinct = list(dict.fromkeys(answers))
            rewards = self.reward(
                [self.examples[row] for row, _ in distinct], [t for _, t in distinct]
            )
            reward_of = dict(zip(distinct, rewards, strict=True))
            labels[rows] = labels.new_tensor([reward_of[a] for a in answers]).view(len(rows), -1)
        return labels

    def _finish(self, prompts: Tensor, openings: Tensor) -> Tensor:
        view, state = self.view, self.start[prompts]
        chosen = marks_of(openings, state.tokens.shape[1])
        chosen = self.sampler.widen(chosen, view.scores[prompts], view.eligible[prompts])
        every = torch.arange(len(prompts), device=prompts.device)
        state = state.written(every, view.tokens[prompts].where(chosen, state.tokens), 0)
        windows, unfinished, row_of = state.tokens.clone(), every, every
        for step in self.later_steps:
            going = ~settled(state.tokens, view.backbone.codec)[row_of]
            unfinished, row_of = unfinished[going], row_of[going]
            if len(unfinished) == 0:
                break
            identity = torch.cat([state.frame.rows[:, None], state.tokens], 1)[row_of]
            distinct, merged = identity.unique(dim=0, return_inverse=True)
            before = state[row_of.new_empty(len(distinct)).scatter_(0, merged, row_of)]
            state, row_of = self.sampler.advance(self.sampler.prepare(before, step), step), merged
            self.forwards.index_add_(0, state.frame.rows, state.forwards - before.forwards)
            windows[unfinished] = state.tokens[row_of]
        return windows

    def collect(self, pool: Pool, give_up_after: int | None = None) -> Rollouts:
        """Label a pool. A prompt whose first ``give_up_after`` labels are equal gets no more."""
        openings = pool.openings(self.view)
        labels = self.labels(openings[:, :give_up_after])
        varied = labels.amax(1) > labels.amin(1)
        rest = self.labels(openings[:, labels.shape[1] :], varied)
        return Rollouts(
            fingerprints=[example.fingerprint for example in self.examples],
            length=self.sampler.shape[0],
            hidden=self.view.hidden.unflatten(0, (len(openings), -1)),
            openings=openings,
            labels=torch.cat([labels, rest], 1),
            forwards=self.forwards,
        )

    def compare(self, planner: Order, pool: Pool) -> dict[str, Tensor]:
        """``[B]`` rewards of a planner and its baselines, which differ in the opening alone."""
        arms = {"confidence": self.view.order, "random_opening": Random(), "planner": planner}
        labels = self.labels(torch.stack([self.opening_of(order) for order in arms.values()], 1))
        best = labels.amax(1)
        for openings in pool.openings(self.view).split(8, 1):
            best = best.fmax(self.labels(openings, best < 1).amax(1))
        return {**dict(zip(arms, labels.T, strict=True)), "oracle": best}
