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
from redraft.decoding.fragments import completing_fragments, rule_out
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

# More than float32 moves a cumulative probability.
_ROUNDING = 1e-6
# With fewer predictions in all rounds, or a smaller share of kept tokens, the coarse head costs
# more than it saves.
_FEWEST_PREDICTIONS, _WORTHWHILE = 2000, 0.3


def _passage(codec: Codec, example: Example, draft: Record) -> Passage:
    split = codec.split_characters(example.draft or "")
    return Passage.of(codec, draft, example.key, split | given_positions(codec, draft.infill))


def _revised(
    codec: Codec, example: Example, draft: Record, tokens: list[int], forwards: int
) -> Record:
    end = codec.content(draft.tokens or []).stop
    tokens = tokens[:end] + (draft.tokens or [])[end:]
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
        windows, marks = torch.stack([state.tokens, state.editable]).tolist()
        reader, editable = Reader(backbone, state), Positions(state.editable, list(map(sum, marks)))
        if len(editable) == 0:
            return replace(state, number=state.total)
        proposal = self.propose(
            reader, editable, completing_fragments(backbone.codec, windows, marks)
        )
        commit = resolve(self.selector, SELECTORS)(proposal, self.k, self.alpha) & proposal.differs
        state = reader.state.advance(proposal.candidate.where(commit, state.tokens), state.masked)
        return replace(state, editable=state.editable & proposal.differs.any(1, keepdim=True))

    def propose(
        self, reader: Reader, editable: Positions, completions: list[tuple[int, int]]
    ) -> Proposal:
        """Draw a candidate at every editable position."""
        backbone, state, hidden = reader.backbone, reader.state, self.hidden(reader, editable)
        uniform = state.frame.streams.uniform(state.tokens.shape[1], "correct", state.number)
        is_long = len(editable) * state.total >= _FEWEST_PREDICTIONS
        if is_long and not self.probes(backbone.noise) and backbone.coarse_head:
            kept = self._kept(backbone, hidden, editable.take(state.tokens), editable.take(uniform))
            hidden, editable = hidden[~kept], Positions(editable.put(editable.mask, ~kept))
        draws, current = editable.take(uniform), editable.take(state.tokens)
        candidate, scores = current.clone(), torch.zeros(2, len(current), device=current.device)
        for chunk, logits in self.review(backbone, hidden, current[:, None]):
            held = current[chunk, None]
            own = logits.gather(1, held)
            rule_out(logits, backbone.unwritable, editable.index[chunk], completions)
            logits.scatter_(1, held, own)
            drawn = categorical(logits, draws[chunk], self.temperature)[:, None]
            if self.min_gain is not None:
                drawn = drawn.where(logits.gather(1, drawn) - own >= self.min_gain, held)
            candidate[chunk] = drawn[:, 0]
            # A GPU scores every row sooner than it could be asked which ones differ.
            rows = (drawn != held)[:, 0] if logits.is_cpu else slice(None)
            scaled = logits[rows].div_(self.temperature or 1.0)
            scores[:, chunk][:, rows] = _scores(scaled, held[rows], drawn[rows])
        candidates = editable.put(state.tokens, candidate)
        differs, zeros = candidates != state.tokens, scores.new_zeros(candidates.shape)
        confidence, nll = (editable.put(zeros, row).where(differs, zeros) for row in scores)
        return Proposal(state.tokens, candidates, differs, confidence, nll)

    def _kept(self, backbone: Backbone, hidden: Tensor, current: Tensor, draws: Tensor) -> Tensor:
        """``[N]``, true where the coarse head proves that the draw leaves the current token.

        With a lead of d, the other ids share at most V exp(-d / temperature) of the probability.
        They lie at the two ends of the cumulative distribution, and all between is the token's.
        """
        assert backbone.coarse_head
        nearest_end = (draws.minimum(1 - draws) - _ROUNDING).clamp(min=1e-300)
        needed = self.temperature * (backbone.noise.vocab_size / nearest_end).log()
        needed = needed if self.min_gain is None else needed.clamp(max=-self.min_gain)
        kept = torch.zeros_like(current, dtype=torch.bool)
        for chunk in backbone.chunks(hidden):
            leads = backbone.coarse_head.leads(hidden[chunk], current[chunk, None])
            kept[chunk] = leads > needed[chunk]
            if kept[: chunk.stop].float().mean() < _WORTHWHILE:
                break
        return kept
