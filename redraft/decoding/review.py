"""Ask a backbone what it would write where a finished text already has a token."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from redraft.backbones import Backbone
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

    def hidden(self, reader: Reader, wanted: Positions) -> Tensor:
        """``[N, D]`` states, from which the backbone's head predicts the ``wanted`` positions."""
        noise, tokens = reader.backbone.noise, reader.state.tokens
        if not self.probes(noise):
            return reader.hidden(tokens, ALMOST_CLEAN, wanted)
        group = torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens) % self.groups
        hidden = Positions.of_each(*(wanted.mask & (group == n) for n in range(self.groups)))
        parts = [
            reader.hidden(tokens.masked_fill(hide.mask, noise.mask_id), 1 / self.groups, hide)
            for hide in hidden
            if len(hide)
        ]
        return torch.cat(parts)[wanted.take(group).argsort(stable=True).argsort()]

    def review(
        self, backbone: Backbone, hidden: Tensor, current: Tensor
    ) -> Iterator[tuple[slice, Tensor]]:
        """Chunks of their logits, with the evidence of the ``[N, 1]`` tokens that a probe hid."""
        bonus = math.log((1 - self.error_rate) * backbone.noise.vocab_size / self.error_rate)
        for chunk, logits in backbone.predictions(hidden):
            if self.probes(backbone.noise):
                logits.scatter_(1, current[chunk], logits.gather(1, current[chunk]) + bonus)
            yield chunk, logits
