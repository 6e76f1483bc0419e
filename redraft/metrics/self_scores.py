"""What a backbone itself makes of a text."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import torch
from pydantic import ConfigDict, Field, SkipValidation, validate_call
from torch import Tensor

from redraft.backbones import Backbone
from redraft.decoding.likelihood import nats_at_times
from redraft.decoding.reader import Positions, Reader
from redraft.decoding.review import Reviewer
from redraft.decoding.windows import Passage, window_batches
from redraft.metrics.base import Summed, perplexity
from redraft.metrics.intervals import Array
from redraft.records import Record
from redraft.settings import Size


class BackboneMetric(Summed):
    """A sum over the tokens of a text that are not padding. Long texts are read in windows."""

    needs_backbone = True

    def __init__(self, backbone: Backbone, **options: Any) -> None:
        super().__init__(**options)
        self.backbone = backbone

    @abstractmethod
    def per_token(self, reader: Reader) -> Tensor:
        """``[B, L]`` values for the reader's windows. Only the editable positions are counted."""

    def statistics(self, texts: Sequence[str]) -> Tensor:
        pairs = ((text, self.backbone.codec.encode(text)) for text in texts)
        return self.of_records(
            [Record(id=f"{t[:20]!r}", prompt="", draft=t, text=t, tokens=ids) for t, ids in pairs]
        )

    @torch.inference_mode()
    def of_records(self, records: Sequence[Record]) -> Tensor:
        codec, passages = self.backbone.codec, []
        for record in records:
            # Keyed by the draft, so that it and its corrections get the same noise.
            draft = record.draft_tokens and codec.padded(record.draft_tokens)
            passages.append(
                Passage.of(codec, record, replace(record, draft_tokens=draft).draft_key)
            )
        totals = torch.zeros(len(records), 2, dtype=torch.float64)
        for windows, state in window_batches(self.backbone, passages, 0, max(len(records), 4)):
            values = self.per_token(reader := Reader(self.backbone, state))
            reader.state.check()
            sums = torch.stack([values.double() * state.editable, state.editable], -1).sum(1)
            totals.index_add_(0, torch.tensor([window.passage for window in windows]), sums.cpu())
        return totals


class SelfPerplexity(BackboneMetric):
    """exp of the mean negative ELBO a token, over ``points`` even times in [eps, 1 - eps].

    The integrand grows without bound at both ends, so by default ``eps`` is half a grid step:
    the midpoint rule. A masked LM was trained at one masking rate, so for it this is only an
    approximation of a bound.
    """

    name = "self_ppl"
    higher_is_better = False

    @validate_call(config=ConfigDict(arbitrary_types_allowed=True))
    def __init__(
        self,
        backbone: SkipValidation[Any],
        points: Size = 16,
        eps: Annotated[float, Field(gt=0, le=0.5)] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(backbone, **options)
        eps = eps or 0.5 / points
        self.times = torch.linspace(eps, 1 - eps, points, dtype=torch.float64).tolist()

    @classmethod
    def values(cls, totals: Array) -> dict[str, Array]:
        return {cls.name: perplexity(totals)}

    def per_token(self, reader: Reader) -> Tensor:
        return nats_at_times(reader, self.times)


class SelfAccuracy(BackboneMetric):
    """The share of tokens that are the backbone's own first choice for their place.

    A mask-only model is asked with the token hidden.
    """

    name = "self_accuracy"
    higher_is_better = True

    def per_token(self, reader: Reader) -> Tensor:
        tokens, wanted = reader.state.tokens, Positions(reader.state.editable)
        chunks = self.backbone.predictions(Reviewer().hidden(reader, wanted))
        best = torch.cat([logits.argmax(-1) for _, logits in chunks])
        return wanted.put(tokens, best) == tokens
