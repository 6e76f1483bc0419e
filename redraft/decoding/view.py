"""What one forward pass says about the positions that a step may reveal."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self, cast

import torch
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.reader import CountedBackbone, Positions, Reader
from redraft.decoding.schedules import Step
from redraft.decoding.state import ORDER_FAULT
from redraft.diffusion.sampling import Streams, top_positions
from redraft.errors import RedraftError

if TYPE_CHECKING:
    from redraft.decoding.orders import Order


class Certainty(NamedTuple):
    """The log odds of each drawn token, with any annealing, and the entropy of its prediction."""

    log_odds: Tensor
    entropy: Tensor


@dataclass(frozen=True)
class View:
    """What an order chooses from.

    Attributes:
        order: the sampler's own order, annealing included.
        eligible: ``[B, L]``, true at the N positions that the step may reveal.
        reveals: ``[B]``, how many of them the schedule asks for.
        most_reveals: a bound on those, which is known without the device.
        hidden: ``[N, D]``, their hidden states.
        tokens, scores: ``[B, L]``, the token that each would get, and its rank under ``order``.
        certainty: ``[B, L]`` each, if the order ``reads_certainty``.
        revised: ``[B, L]``, the windows with their visible tokens mended or masked again.
    """

    reader: Reader
    step: Step
    order: "Order"
    eligible: Tensor
    reveals: Tensor
    most_reveals: int
    hidden: Tensor
    tokens: Tensor
    scores: Tensor
    certainty: Certainty | None = None
    revised: Tensor | None = None

    @classmethod
    def of(
        cls,
        reader: Reader,
        step: Step,
        order: "Order",
        eligible: Positions,
        hidden: Tensor,
        tokens: Tensor,
        scores: Tensor,
        *certainty: Tensor,
    ) -> Self:
        """From the ``[N]`` tokens, scores and any certainty of the ``eligible`` positions."""
        if scores.shape != tokens.shape:
            raise RedraftError("sampler.order: score() should give one number a row of logits.")
        zeros = torch.zeros_like(eligible.mask, dtype=torch.float64)
        scores, *spread = (eligible.put(zeros, values) for values in (scores, *certainty))
        state = reader.state = reader.state.flagged(scores.isnan().any(1), ORDER_FAULT)
        return cls(
            reader=reader,
            step=step,
            order=order,
            eligible=eligible.mask,
            reveals=state.reveals[:, step.number],
            most_reveals=state.most_reveals[step.number],
            hidden=hidden,
            tokens=eligible.put(state.tokens, tokens),
            scores=scores,
            certainty=Certainty(*spread) if spread else None,
        )

    def __getitem__(self, rows: Tensor) -> Self:
        """For these rows, as far as revealing needs: ``hidden`` and the reader stay as they are."""
        names = ("eligible", "reveals", "tokens", "scores")
        certainty = self.certainty and Certainty(*(part[rows] for part in self.certainty))
        revised = None if self.revised is None else self.revised[rows]
        parts = {name: getattr(self, name)[rows] for name in names}
        return replace(self, **parts, certainty=certainty, revised=revised)

    @cached_property
    def backbone(self) -> Backbone:
        """The backbone, whose ``hidden`` counts towards the forward passes of the batch."""
        return cast(Backbone, CountedBackbone(self.reader))

    @property
    def streams(self) -> Streams:
        """Each row's random draws."""
        return self.reader.state.frame.streams

    def top(self, scores: Tensor) -> Tensor:
        """The step's share of the eligible positions, by ``[B, L]`` scores."""
        undefined = (scores.isnan() & self.eligible).any(1)
        self.reader.state = self.reader.state.flagged(undefined, ORDER_FAULT)
        return top_positions(scores, self.eligible, self.reveals[:, None])

    def at_least(self, probability: float) -> Tensor:
        """``[B, L]``, true at the eligible positions whose token is that probable."""
        assert self.certainty is not None
        return self.eligible & (
            self.certainty.log_odds >= math.log(probability / (1 - probability))
        )

    def scores_under(self, order: "Order") -> Tensor:
        """``[B, L]`` scores under another order, for the price of the head but no forward pass."""
        if order == self.order:
            return self.scores
        tokens, chunks = self.tokens[self.eligible], self.reader.predictions(self.hidden)
        scores = [order.score(logits, tokens[chunk], self.step) for chunk, logits in chunks]
        return self.scores.masked_scatter(self.eligible, torch.cat(scores).double())

    def look_ahead(self, window: Tensor) -> Tensor:
        """``[N, D]`` states of the eligible positions, if the ``[B, L]`` windows were these.

        It is one more forward pass, with the prompts, and each row is charged its own.
        """
        t = (window == self.backbone.noise.mask_id).float().mean(1)
        return self.reader.hidden(window, t, Positions(self.eligible))

    def checked(self, chosen: Tensor) -> Tensor:
        """An order's choice, if it has the form of one."""
        if getattr(chosen, "dtype", None) != torch.bool or chosen.shape != self.eligible.shape:
            raise RedraftError("sampler.order: choose() should give booleans like view.eligible.")
        return chosen
