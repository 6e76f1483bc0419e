"""What every sampler may know about a frozen model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, cast

import torch
from torch import Tensor, nn

from redraft.backbones.checkpoint import BUNDLED, Checkpoint
from redraft.backbones.coarse_head import CoarseHead
from redraft.backbones.codec import Codec
from redraft.backbones.cpu import PackedLinear
from redraft.backbones.key_values import KeyValues
from redraft.diffusion.noise import Noise
from redraft.errors import RedraftError
from redraft.settings import checked

# Logits alive at once: 16 MB on a CPU, which stays in its cache. A GPU needs more to stay busy.
HEAD_CHUNK = {"cpu": 1 << 22, "cuda": 1 << 26}


@dataclass(frozen=True)
class Defaults:
    """The decoding settings that a backbone gets where the user gives none."""

    length: int
    steps: int
    eos_anneal: float = 1.0
    block_length: int | None = None


@dataclass(eq=False)
class Backbone(ABC):
    """A frozen denoiser, split at its vocabulary head.

    It is no ``nn.Module`` on purpose: Lightning would broadcast it, cast it and checkpoint it.
    """

    network: nn.Module = field(repr=False)
    head: nn.Module = field(repr=False)
    codec: Codec = field(repr=False)
    noise: Noise
    max_length: int
    defaults: Defaults
    folder: Path

    # Whether every input is filled to ``max_length`` with end tokens, which are attended to.
    fixed_length: ClassVar[bool] = False
    # What a token sees: all others; its own and earlier ``blocks``; or, if it is ``noisy``, all
    # others and otherwise only the finished ones.
    sight: ClassVar[Literal["all", "blocks", "noisy"]] = "all"
    # Whether blocks count from the first token, so that a prompt's tail may share one with masks.
    blocks_from_start: ClassVar[bool] = False
    # How many positions to the left of a token its prediction comes out.
    shift: ClassVar[int] = 0

    def __post_init__(self) -> None:
        self.checkpoint = Checkpoint(path=str(self.folder))
        for module in (self.network, self.head):
            module.eval().requires_grad_(False)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.checkpoint.load, (self.device,)  # Packed layers cannot be pickled.

    @property
    def device(self) -> torch.device:
        """Where its weights are."""
        return next(self.network.parameters()).device

    def to(self, device: torch.device) -> "Backbone":
        """Itself, or else a copy that is loaded from its files onto ``device``."""
        return self if device == self.device else self.checkpoint.load(device)

    @cached_property
    def unwritable(self) -> Tensor:
        """The ids that correction never proposes."""
        banned = torch.ones(self.noise.vocab_size, dtype=torch.bool)
        banned[self.codec.writable_ids] = False
        return banned.nonzero()[:, 0].to(self.device)

    @cached_property
    def coarse_head(self) -> CoarseHead | None:
        """Where the head is large, and slow for being in float32 on a CPU."""
        is_slow = isinstance(self.head, PackedLinear) and type(self).logits is Backbone.logits
        return CoarseHead(cast(nn.Linear, self.head), self.noise.mask_id) if is_slow else None

    def unstack_layers(self) -> None:  # noqa: B027 (Most families have none.)
        """Make linear layers of any weights that lie stacked in one tensor."""

    def layer(self, stored_name: str) -> nn.Module:
        """The layer that has this name in the checkpoint's files."""
        return self.network.get_submodule(stored_name)

    @property
    def wrapping(self) -> tuple[list[int], list[int]]:
        """The ids that go before and after every input."""
        return [], []

    @abstractmethod
    def hidden(
        self,
        tokens: Tensor,
        t: Tensor | None = None,
        attention_mask: Tensor | None = None,
        at: Tensor | None = None,
    ) -> Tensor:
        """The input of the head, ``[B, L, D]``, where column i describes token i.

        Args:
            tokens: ``[B, L]`` ids.
            t: the noise level, ``[B]`` or ``[1]``, for a model that takes one.
            attention_mask: ``[B, L]``, zero on padding.
            at: ``[B, K]`` positions, to get only those as ``[B, K, D]``.
        """

    def attend(
        self, tokens: Tensor, positions: Tensor, visible: Tensor, cache: KeyValues | None = None
    ) -> Tensor:
        """The network's ``[B, Q, D]`` outputs under any attention pattern, before any ``shift``.

        Args:
            tokens, positions: ``[B, Q]`` each.
            visible: ``[B, Q, K]`` or ``[B, 1, K]``, which keys each token sees.
            cache: supplies the K keys, where these tokens are only some of them.
        """
        raise RedraftError(
            "sampler.cache and sampler=wino need a backbone that takes any attention pattern, such "
            "as LLaDA. The first GIDD models, MDLM and masked LMs do not."
        )

    def logits(self, hidden: Tensor) -> Tensor:
        """Raw logits ``[..., V]`` for any rows ``[..., D]`` of ``hidden``."""
        return self.head(hidden)

    def chunks(self, hidden: Tensor) -> list[slice]:
        """Even parts of ``[N, D]`` rows, whose logits take bounded memory."""
        rows = max(
            1, HEAD_CHUNK["cpu" if hidden.device.type == "cpu" else "cuda"] // self.noise.vocab_size
        )
        count = max(1, -(-len(hidden) // rows))
        return [
            slice(len(hidden) * n // count, len(hidden) * (n + 1) // count) for n in range(count)
        ]

    def predictions(self, hidden: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """Float32 logits for the ``chunks`` of ``[N, D]`` rows, with the mask ruled out."""
        for chunk in self.chunks(hidden):
            logits = self.logits(hidden[chunk]).float()
            logits[:, self.noise.mask_id] = -torch.inf
            yield chunk, logits


def load_backbone(
    path: str | Path = BUNDLED, device: str | torch.device = "cpu", dtype: Any = "auto", **more: Any
) -> Backbone:
    """Load a diffusion LM or a masked LM. ``Checkpoint`` explains the options.

    Example:
        >>> backbone = load_backbone("mini")
        >>> backbone.hidden(torch.tensor([backbone.codec.prompt("3 +4 ?")])).shape
        torch.Size([1, 4, 64])
    """
    with checked("backbone"):
        checkpoint = Checkpoint(path=str(path), dtype=dtype, **more)
    return checkpoint.load(device)


def select(hidden: Tensor, at: Tensor | None) -> Tensor:
    """The ``[B, K]`` positions ``at`` of ``[B, L, D]``, or all of them."""
    return hidden if at is None else hidden.take_along_dim(at[..., None], 1)
