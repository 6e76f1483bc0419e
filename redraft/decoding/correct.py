"""Self-correction: resample a finished text, and commit a few of the changes each round."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from redraft.backbones import Backbone
from redraft.backbones.codec import Codec
from redraft.decoding.correction import Correction, Work
from redraft.decoding.fragments import completing_fragments
from redraft.decoding.infill import given_positions, text_of
from redraft.decoding.reader import Positions, Reader
from redraft.decoding.selectors import SELECTORS, Proposal
from redraft.decoding.state import State, decode
from redraft.decoding.windows import Passage, window_batches
from redraft.diffusion.sampling import categorical
from redraft.plugins import pluggable, resolve
from redraft.records import Record
from redraft.settings import Length, Temperature, settings
from redraft.tasks.example import Example


def _passage(codec: Codec, example: Example, draft: Record) -> Passage:
    split = codec.split_characters(example.draft or "")
    return Passage.of(codec, draft, example.key, split | given_positions(codec, draft.infill))


def _revised(
    codec: Codec, example: Example, draft: Record, tokens: list[int], forwards: int
) -> Record:
    if tokens == draft.tokens:
        text = draft.text
    elif example.draft is None:
        text = text_of(codec, draft.infill, tokens)
    else:
        text = codec.rewrite(example.draft, draft.tokens or [], tokens)
    return replace(draft, text=text, tokens=tokens, forwards=forwards)


def _scores(logits: Tensor, current: Tensor, candidate: Tensor) -> Tensor:
    """``[2, N]``: the candidate's log odds and the current token's NLL. Overwrites ``logits``."""
    old, new = logits.gather(1, current), logits.gather(1, candidate)
    peak = logits.scatter_(1, candidate, -torch.inf).amax(1, keepdim=True)
    # The softmax of the largest logit is one over the sum, in a single fused pass.
    others = peak - logits.softmax(1).amax(1, keepdim=True).log()
    return torch.cat([new - others, torch.logaddexp(new, others) - old], 1).T


@settings
class Corrector(Correction):
    """Algorithm 1 of Zhang et al.: draw candidates from softmax(logits / temperature) and select.

    Attributes:
        selector: a plug-in that picks the candidates to commit, given ``k`` and ``alpha``.
        min_gain: a candidate counts only if its log-probability, before the temperature, is
            this many nats above the current token's. None, as in the paper, sets no such bar.

    Example:
        >>> from redraft import Pipeline
        >>> pipeline = Pipeline.from_pretrained("mini", corrector=Corrector(k=2))
        >>> pipeline.generate("3 +4 *2 -7 +5 *3 -1 ?")[0].text[-1]
        '5'
    """

    selector: Annotated[Any, pluggable("correction.selector", SELECTORS)] = "nll"
    k: Length = 1
    temperature: Temperature = 0.1
    alpha: Annotated[float, Field(ge=0, le=1)] = 0.9
    min_gain: float | None = None

    def revise(self, work: Work) -> dict[int, list[Record]]:
        backbone, examples, drafts, budgets, seed, batch_size = work
        passages = list(map(partial(_passage, backbone.codec), examples, drafts))
        tokens = {budget: [list(passage.tokens) for passage in passages] for budget in budgets}
        forwards = {budget: [draft.forwards for draft in drafts] for budget in budgets}
        for windows, state in window_batches(backbone, passages, seed, batch_size):
            rounds = replace(self, steps=budgets[-1]).run(backbone, state)
            for budget in budgets:
                while state.number < budget:
                    state = next(rounds)
                results = zip(windows, state.tokens.tolist(), state.forwards.tolist(), strict=True)
                for window, row, spent in results:
                    tokens[budget][window.passage][window.in_passage] = row[window.in_window]
                    forwards[budget][window.passage] += spent
        revised = partial(map, partial(_revised, backbone.codec), examples, drafts)
        return {budget: list(revised(tokens[budget], forwards[budget])) for budget in budgets}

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
        state, unwritable = reader.state, reader.backbone.unwritable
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
