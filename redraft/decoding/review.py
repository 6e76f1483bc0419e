"""Ask a backbone what it would write where a finished text already has a token."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from redraft.decoding.reader import Positions, Reader
from redraft.diffusion.noise import Noise
from redraft.settings import Size, settings

ALMOST_CLEAN = 0.01


@settings
class Reviewer:
    """Reads the text as it stands (``direct``), or hides parts of it in turn (``probe``).

    A mask-only model was never trained on visible tokens, so it is probed: every G-th position
    is masked, G times over, which gives p(x_i | the rest). Bayes' rule for an error rate e then
    adds log((1 - e) V / e) to the logit of the current token.

    Attributes:
        method: ``auto`` probes exactly the backbones whose noise only masks.
        groups, error_rate: G and e.
    """

    method: Literal["auto", "direct", "probe"] = "auto"
    groups: Size = 6
    error_rate: Annotated[float, Field(gt=0, lt=1)] = 0.1

    def probes(self, noise: Noise) -> bool:
        """Whether a backbone that was trained under this noise is probed."""
        automatic = self.method == "auto" and not noise.corrupts_visible_tokens
        return automatic or self.method == "probe"

    def round_cost(self, noise: Noise) -> int:
        """The forward passes of one look at a text."""
        return self.groups if self.probes(noise) else 1

    def predictions(self, reader: Reader, wanted: Positions) -> Iterator[tuple[slice, Tensor]]:
        """Chunks of the backbone's own ``[N, V]`` logits for the ``wanted`` positions."""
        backbone, tokens = reader.backbone, reader.state.tokens
        if not self.probes(backbone.noise):
            return backbone.predictions(reader.hidden(tokens, ALMOST_CLEAN, wanted))
        group = torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens) % self.groups
        parts = []
        for index in range(self.groups):
            if len(hide := Positions(wanted.mask & (group == index))):
                masked = tokens.masked_fill(hide.mask, backbone.noise.mask_id)
                parts.append(reader.hidden(masked, 1 / self.groups, hide))
        hidden = torch.cat(parts)[wanted.take(group).argsort(stable=True).argsort()]
        return backbone.predictions(hidden)

    def review(self, reader: Reader, wanted: Positions) -> Iterator[tuple[slice, Tensor]]:
        """``predictions``, with the evidence of the current token where a probe has hidden it."""
        noise, current = reader.backbone.noise, wanted.take(reader.state.tokens)[:, None]
        bonus = math.log((1 - self.error_rate) * noise.vocab_size / self.error_rate)
        for chunk, logits in self.predictions(reader, wanted):
            if self.probes(noise):
                logits.scatter_(1, current[chunk], logits.gather(1, current[chunk]) + bonus)
            yield chunk, logits
