"""The planner's network: a set of positions in, the log odds of a right answer out."""

from functools import partial
from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from redraft.settings import Layers, Size, settings


@settings
class Architecture:
    """The sizes of the network.

    Attributes:
        normalize: layer-normalise the hidden states first, whose scale differs by backbone.
    """

    width: Size = 64
    position_size: Size = 16
    layers: Layers = 2
    heads: Size = 4
    feed_forward: Annotated[int, Field(ge=1, le=16_384)] = 128
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    normalize: bool = True

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")


class PlannerNetwork(nn.Module):
    """Projects, adds a position embedding, applies ReLU and an encoder, and averages."""

    def __init__(self, architecture: Architecture, hidden_size: int, length: int) -> None:
        super().__init__()
        self.architecture, self.hidden_size, self.length = architecture, hidden_size, length
        width = architecture.width
        norm = nn.LayerNorm(hidden_size) if architecture.normalize else nn.Identity()
        self.project = nn.Sequential(norm, nn.Linear(hidden_size, width))
        self.place = nn.Sequential(
            nn.Embedding(length, architecture.position_size),
            nn.Linear(architecture.position_size, width),
        )
        shape = (width, architecture.heads, architecture.feed_forward, architecture.dropout)
        layer = partial(nn.TransformerEncoderLayer, *shape, batch_first=True)
        self.encoder = nn.Sequential(*(layer() for _ in range(architecture.layers)))
        self.score = nn.Linear(width, 1)

    def embed(self, hidden: Tensor, positions: Tensor) -> Tensor:
        """``[..., D]`` states at ``[...]`` positions to ``[..., width]``."""
        return (self.project(hidden.to(self.score.weight.dtype)) + self.place(positions)).relu()

    def rate(self, embedded: Tensor) -> Tensor:
        """``[N]`` logits for ``[N, K, width]`` embedded openings."""
        return self.score(self.encoder(embedded)).mean((1, 2))

    def forward(self, hidden: Tensor, positions: Tensor) -> Tensor:
        """``[N]`` logits for openings at ``[N, K]`` positions, with ``[N, K, D]`` states."""
        return self.rate(self.embed(hidden, positions))
