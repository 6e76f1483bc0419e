"""Mend visible tokens in the forward pass that reveals, or mask them again."""

from torch import Tensor

from redraft.decoding.reader import Positions, Reader
from redraft.decoding.state import State

# The most that ReMDM masks again in a step, as a share of the visible tokens.
ETA = 0.02


def with_rivals(
    reader: Reader, visible: Positions, hidden: Tensor, margin: float, threshold: float | None
) -> Tensor:
    """``[B, L]`` windows, where a rival that is ``margin`` nats likelier replaces a token.

    With no margin, two equally good spellings would swap at every step. A ``threshold`` on the
    rival's probability stands in for it.
    """
    tokens = visible.take(reader.state.tokens)
    for chunk, logits in reader.predictions(hidden):
        best, rivals = logits.max(-1)
        lead = best - logits.gather(1, tokens[chunk, None])[:, 0]
        wins = lead > margin if threshold is None else logits.softmax(-1).amax(-1) > threshold
        tokens[chunk] = rivals.where(wins, tokens[chunk])
    return visible.put(reader.state.tokens, tokens)


def remask_rate(t: float, s: float, eta: float) -> float:
    """ReMDM's chance that a visible token is masked again between the times t and s < t."""
    return min(eta, s / (1 - t)) if t < 1 else 0.0


def remasked_at_random(state: State, visible: Tensor, rate: float) -> Tensor:
    """``[B, L]``, true at about ``rate`` of the ``visible`` positions."""
    draws = state.frame.streams.uniform(state.tokens.shape[1], "remask", state.number)
    return visible & (draws < rate)
