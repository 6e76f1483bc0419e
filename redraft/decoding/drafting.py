"""From examples to the records of their drafts."""

from collections.abc import Sequence

from redraft.backbones import Backbone
from redraft.decoding.infill import records_of
from redraft.decoding.refill import denoised
from redraft.decoding.sampler import Sampler
from redraft.records import Record
from redraft.tasks.example import Example


def drafts_of(
    backbone: Backbone, sampler: Sampler, examples: Sequence[Example], seed: int, batch_size: int
) -> list[Record]:
    """In the examples' order. One that brings no draft is denoised."""
    codec = backbone.codec
    records = {
        index: example.record(example.draft, codec.encode(example.draft))
        for index, example in enumerate(examples)
        if example.draft is not None
    }
    codec.warn_if_unreadable(record.tokens or [] for record in records.values())
    asked = [index for index in range(len(examples)) if index not in records]
    for resolved, numbers in sampler.groups(backbone, [examples[index] for index in asked]):
        indices = [asked[number] for number in numbers]
        group = [examples[index] for index in indices]
        state = denoised(resolved, backbone, resolved.start(backbone, group, seed), batch_size)
        records.update(
            zip(indices, records_of(codec, group, state, resolved.shape[0]), strict=True)
        )
    return [records[index] for index in range(len(examples))]
