"""Which of the proposed corrections to commit."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from redraft.diffusion.sampling import top_positions


@dataclass(frozen=True)
class Proposal:
    """One round of candidates. All tensors are ``[B, L]``.

    Attributes:
        differs: where the candidate may replace the current token. The two scores, which are
            taken at the sampling temperature, mean something only there.
        confidence: the log odds of the candidate.
        nll: the negative log-likelihood of the current token.
    """

    current: Tensor
    candidate: Tensor
    differs: Tensor
    confidence: Tensor
    nll: Tensor


# A selector gets a proposal, k and alpha, and marks the positions to commit.
Selector = Callable[[Proposal, int, float], Tensor]


def confidence(proposal: Proposal, k: int, alpha: float) -> Tensor:
    """The k positions with the most probable candidate."""
    return top_positions(proposal.confidence, proposal.differs, k)


def nll(proposal: Proposal, k: int, alpha: float) -> Tensor:
    """The k positions whose current token is least probable."""
    return top_positions(proposal.nll, proposal.differs, k)


def nll_dynamic(proposal: Proposal, k: int, alpha: float) -> Tensor:
    """Every position whose current token has at least alpha times the row's largest NLL."""
    surprise = torch.where(proposal.differs, proposal.nll, 0.0)
    return proposal.differs & (surprise >= alpha * surprise.amax(1, keepdim=True))


SELECTORS: dict[str, Selector] = {"confidence": confidence, "nll": nll, "nll_dynamic": nll_dynamic}
