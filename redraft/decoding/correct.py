"""Self-correction: resample a finished text, and commit a few of the changes each round."""

from collections.abc import Iterator
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from redraft.decoding.frame import Frame
from redraft.decoding.review import Reviewer
from redraft.decoding.selectors import SELECTORS, Proposal
from redraft.decoding.state import rows_with
from redraft.plugins import resolve
from redraft.sampling import categorical
from redraft.settings import settings


def _scores(logits: Tensor, current: Tensor, candidate: Tensor) -> Tensor:
    """``[2, N]``: the candidate's log odds and the current token's NLL. Overwrites ``logits``."""
    old, new = logits.gather(1, current), logits.gather(1, candidate)
    peak = logits.scatter_(1, candidate, -torch.inf).amax(1, keepdim=True)
    # The softmax of the largest logit is one over the sum, in a single fused pass.
    others = peak - logits.softmax(1).amax(1, keepdim=True).log()
    return torch.cat([new - others, torch.logaddexp(new, others) - old], 1).T


@settings
class Corrector(Reviewer):
    """Algorithm 1 of Zhang et al.: draw candidates from softmax(logits / temperature) and select.

    Attributes:
        min_gain: a candidate counts only if its log-probability, before the temperature, is
            this many nats above the current token's. None, as in the paper, sets no such bar.
    """

    selector: Any = "nll"
    steps: NonNegativeInt = 16
    k: PositiveInt = 1
    temperature: NonNegativeFloat = 0.1
    alpha: Annotated[float, Field(ge=0, le=1)] = 0.9
    min_gain: float | None = None

    def __post_init__(self) -> None:
        resolve("correction.selector", self.selector, SELECTORS)

    def run(
        self, frame: Frame, tokens: Tensor, editable: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the ``[B, L]`` tokens and the ``[B]`` forwards spent so far, after every round.

        A row leaves the batch once no candidate differs from it. The last to leave ends the run.
        """
        select = resolve("correction.selector", self.selector, SELECTORS)
        rows, forwards = rows_with(editable), torch.zeros_like(frame.start)
        for step in range(self.steps):
            if len(rows) == 0:
                return
            proposal, spent = self.propose(frame[rows], tokens[rows], editable[rows], step)
            commit = select(proposal, self.k, self.alpha) & proposal.differs
            tokens = tokens.index_copy(0, rows, proposal.candidate.where(commit, proposal.current))
            forwards = forwards.index_add(0, rows, spent)
            rows = rows[proposal.differs.any(1)]
            yield tokens, forwards

    def propose(
        self, frame: Frame, tokens: Tensor, editable: Tensor, step: int
    ) -> tuple[Proposal, Tensor]:
        """Draw a candidate at every editable position. Also returns the ``[B]`` forwards spent."""
        chunks, forwards = self.review(frame, tokens, editable)
        draws = frame.streams.uniform(tokens.shape[1], "correct", step)[editable]
        current = tokens[editable]
        candidate, scores = current.clone(), torch.zeros(2, len(current), device=tokens.device)
        for chunk, logits in chunks:
            held = current[chunk, None]
            own = logits.gather(1, held)
            logits.index_fill_(1, frame.backbone.unwritable, -torch.inf).scatter_(1, held, own)
            drawn = categorical(logits, draws[chunk], self.temperature)
            differs = drawn != held[:, 0]
            if self.min_gain is not None:
                differs &= (logits.gather(1, drawn[:, None]) - own)[:, 0] >= self.min_gain
            candidate[chunk][differs] = drawn[differs]
            scaled = logits[differs].div_(self.temperature or 1.0)
            scores[:, chunk][:, differs] = _scores(scaled, held[differs], drawn[differs, None])
        candidates = tokens.masked_scatter(editable, candidate)
        confidence, nll = (s.new_zeros(tokens.shape).masked_scatter(editable, s) for s in scores)
        return Proposal(tokens, candidates, candidates != tokens, confidence, nll), forwards
