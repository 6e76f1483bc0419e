"""One cheap look at every token, to find the few that are worth a close one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.reader import Positions, Reader
from redraft.decoding.review import Reviewer
from redraft.decoding.windows import window_batches
from redraft.editing.judge import passage
from redraft.editing.lexicon import SMALL_WORDS
from redraft.editing.sentences import Sentence
from redraft.markup import Span

_RIVALS, _LEADS = 3, 12


class Doubt(NamedTuple):
    """What the model would write in place of token ``number``, which is at ``span``.

    Attributes:
        rivals: the likeliest other ids.
        lead: the nats by which the first of them leads the token. As a rule it trails.
        leads: the same for the text of the next few, of the small words and of the comma.
    """

    number: int
    span: Span
    rivals: list[int]
    lead: float
    leads: dict[str, float]


def _rivals(
    backbone: Backbone, logits: Tensor, current: Tensor, always: list[int]
) -> Iterator[tuple[list[int], float, dict[str, float]]]:
    """The last three fields of a ``Doubt`` for ``[N, V]`` logits, which it overwrites."""
    own, pieces = logits.gather(1, current), backbone.codec.pieces
    logits.index_fill_(1, backbone.unwritable, -torch.inf).scatter_(1, current, -torch.inf)
    best = logits.topk(_LEADS).indices
    ids = torch.cat([best, best.new_tensor(always).expand(len(best), -1)], 1)
    for row, leads in zip(ids.tolist(), (logits.gather(1, ids) - own).tolist(), strict=True):
        rising = sorted(
            (lead, id_) for lead, id_ in zip(leads, row, strict=True) if id_ < len(pieces)
        )
        yield row[:_RIVALS], leads[0], {pieces[id_].strip(): lead for lead, id_ in rising}


def doubts(
    backbone: Backbone, reviewer: Reviewer, sentences: Sequence[Sentence], batch_size: int
) -> dict[Sentence, list[Doubt]]:
    """For every token of each sentence, in their order."""
    codec = backbone.codec
    encoded = map(codec.encode, [",", *(f" {word}" for word in sorted(SMALL_WORDS))])
    always = [ids[0] for ids in encoded if len(ids) == 1]
    located = [codec.located(sentence.text) for sentence in sentences]
    passages = [
        passage(sentence, ids, [True] * len(ids))
        for sentence, (ids, _) in zip(sentences, located, strict=True)
    ]
    found: dict[Sentence, list[Doubt]] = {sentence: [] for sentence in sentences}
    for windows, state in window_batches(backbone, passages, 0, batch_size):
        reader, active = Reader(backbone, state), Positions(state.editable)
        current = active.take(state.tokens)[:, None]
        rivals = (
            rival
            for chunk, logits in reviewer.review(backbone, reviewer.hidden(reader, active), current)
            for rival in _rivals(backbone, logits, current[chunk], always)
        )
        for (row, column), rival in zip(active.mask.nonzero().tolist(), rivals, strict=True):
            number, index = windows[row].passage, windows[row].span[column]
            found[sentences[number]].append(Doubt(index, located[number][1][index], *rival))
        reader.state.check()
        for window, spent in zip(windows, reader.state.forwards.tolist(), strict=True):
            sentences[window.passage].forwards += spent
    return {
        sentence: sorted(own, key=lambda doubt: doubt.number) for sentence, own in found.items()
    }
