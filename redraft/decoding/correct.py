"""Self-correction: resample a finished text, and commit a few of the changes each round."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.fragments import completing_fragments
from redraft.decoding.protection import Kind, protected
from redraft.decoding.reader import Positions, Reader
from redraft.decoding.review import Reviewer
from redraft.decoding.selectors import SELECTORS, Proposal
from redraft.decoding.state import State, decode
from redraft.diffusion.sampling import categorical
from redraft.plugins import pluggable, resolve
from redraft.settings import MAX_STEPS, Length, Temperature, settings

Rounds = Annotated[int, Field(ge=0, le=MAX_STEPS)]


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
        selector: a plug-in that picks the candidates to commit, given ``k`` and ``alpha``.
        steps: the most rounds that a text gets.
        min_gain: a candidate counts only if its log-probability, before the temperature, is
            this many nats above the current token's. None, as in the paper, sets no such bar.
        protect: kinds of text that are neither changed nor written.

    Example:
        >>> from redraft import Pipeline
        >>> pipeline = Pipeline.from_pretrained("mini", corrector=Corrector(k=2))
        >>> pipeline.generate("3 +4 *2 -7 +5 *3 -1 ?")[0].text[-1]
        '5'
    """

    selector: Annotated[Any, pluggable("correction.selector", SELECTORS)] = "nll"
    steps: Rounds = 8
    k: Length = 1
    temperature: Temperature = 0.1
    alpha: Annotated[float, Field(ge=0, le=1)] = 0.9
    min_gain: float | None = None
    protect: tuple[Kind, ...] = ()

    def run(self, backbone: Backbone, state: State) -> Iterator[State]:
        """Yield the state after every round."""
        return decode(partial(self.step, backbone), replace(state, total=self.steps))

    def step(self, backbone: Backbone, state: State) -> State:
        """One round. A row leaves once no candidate differs, and the last to leave ends the run."""
        reader, editable = Reader(backbone, state), Positions(state.editable)
        if len(editable) == 0:
            return replace(state, number=state.total)
        proposal = self.propose(reader, editable)
        commit = resolve(self.selector, SELECTORS)(proposal, self.k, self.alpha) & proposal.differs
        state = reader.state.advance(proposal.candidate.where(commit, state.tokens), state.masked)
        return replace(state, editable=state.editable & proposal.differs.any(1, keepdim=True))

    def propose(self, reader: Reader, editable: Positions) -> Proposal:
        """Draw a candidate at every editable position."""
        state, unwritable = reader.state, reader.backbone.unwritable(protected(self.protect))
        uniform = state.frame.streams.uniform(state.tokens.shape[1], "correct", state.number)
        draws, current = editable.take(uniform), editable.take(state.tokens)
        candidate, scores = current.clone(), torch.zeros(2, len(current), device=current.device)
        completions = completing_fragments(reader.backbone.codec, state.tokens, editable)
        for chunk, logits in self.review(reader, editable):
            held = current[chunk, None]
            own = logits.gather(1, held)
            rows, ids = completions[
                :, (completions[0] >= chunk.start) & (completions[0] < chunk.stop)
            ]
            completing = logits[rows - chunk.start, ids]
            logits.index_fill_(1, unwritable, -torch.inf).scatter_(1, held, own)
            logits[rows - chunk.start, ids] = completing
            drawn = categorical(logits, draws[chunk], self.temperature)
            differs = drawn != held[:, 0]
            if self.min_gain is not None:
                differs &= (logits.gather(1, drawn[:, None]) - own)[:, 0] >= self.min_gain
            candidate[chunk][differs] = drawn[differs]
            scaled = logits[differs].div_(self.temperature or 1.0)
            scores[:, chunk][:, differs] = _scores(scaled, held[differs], drawn[differs, None])
        candidates = editable.put(state.tokens, candidate)
        confidence, nll = (editable.put(row.new_zeros(candidates.shape), row) for row in scores)
        return Proposal(state.tokens, candidates, candidates != state.tokens, confidence, nll)


@settings
class Careful(Corrector):
    """``correction=careful``: the settings for text that a person wrote."""

    steps: Rounds = 32
    k: Length = 2
    temperature: Temperature = 0.0
    min_gain: float | None = 2.0
    protect: tuple[Kind, ...] = ("layout", "numbers")
