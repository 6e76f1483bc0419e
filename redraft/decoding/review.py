"""Ask a backbone what it would write where a finished text already has a token."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from redraft.decoding.frame import Frame
from redraft.decoding.state import rows_with
from redraft.noise import Noise
from redraft.settings import settings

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
    groups: PositiveInt = 6
    error_rate: Annotated[float, Field(gt=0, lt=1)] = 0.1

    def probes(self, noise: Noise) -> bool:
        automatic = self.method == "auto" and not noise.corrupts_visible_tokens
        return automatic or self.method == "probe"

    def review(
        self, frame: Frame, tokens: Tensor, wanted: Tensor
    ) -> tuple[Iterator[tuple[slice, Tensor]], Tensor]:
        """Chunks of logits for the ``wanted`` positions of ``[B, L]``, and ``[B]`` forwards."""
        backbone = frame.backbone
        if not self.probes(backbone.noise):
            hidden = frame.hidden(tokens, ALMOST_CLEAN, wanted)
            return backbone.predictions(hidden), torch.ones_like(frame.start)

        group = torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens) % self.groups
        forwards, parts = torch.zeros_like(frame.start), []
        for index in range(self.groups):
            hide = wanted & (group == index)
            if len(rows := rows_with(hide)):
                masked = tokens.masked_fill(hide, backbone.noise.mask_id)
                parts.append(frame[rows].hidden(masked[rows], 1 / self.groups, hide[rows]))
                forwards[rows] += 1
        hidden = torch.cat(parts)[group[wanted].argsort(stable=True).argsort()]
        bonus = math.log((1 - self.error_rate) * backbone.noise.vocab_size / self.error_rate)
        current = tokens[wanted][:, None]
        chunks = (
            (chunk, logits.scatter_(1, current[chunk], logits.gather(1, current[chunk]) + bonus))
            for chunk, logits in backbone.predictions(hidden)
        )
        return chunks, forwards
