"""Load a transformers model so that no weight is ever left random."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import nn

from redraft.errors import RedraftError


def check_keys(folder: Path, **problems: Collection[Any]) -> None:
    """Refuse a checkpoint if any of the named collections of keys is not empty."""
    for problem, keys in problems.items():
        if keys:
            shown = ", ".join(sorted(map(str, keys))[:3])
            raise RedraftError(f"{folder}: {len(keys)} {problem} weight(s), such as {shown}.")


def load_strictly(
    model_class: Any, folder: Path, *, allow_extra: bool = False, **options: Any
) -> Any:
    """``from_pretrained`` from safetensors alone, where a key that does not fit is an error."""
    try:
        model, report = model_class.from_pretrained(
            folder,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # So that they reach the report, and get our message.
            **options,
        )
    except (OSError, ValueError, SafetensorError) as error:
        raise RedraftError(f"Cannot load {folder}: {str(error).splitlines()[0]}") from error
    check_keys(
        folder,
        missing=report["missing_keys"],
        misshapen=report["mismatched_keys"],
        unexpected=() if allow_extra else report["unexpected_keys"],
    )
    return model


def detach_head(model: Any) -> nn.Module:
    """Take the vocabulary projection out of ``model``, whose ``logits`` then are its input.

    Some architectures do more after that projection. They stay whole, with an identity head.
    """
    head = model.get_output_embeddings()
    if head is None:
        return nn.Identity()
    name = next(name for name, module in model.named_modules() if module is head)
    probe = torch.arange(4, 12, device=model.device)[None]
    with torch.inference_mode():
        whole = model(probe).logits
        model.set_submodule(name, nn.Identity())
        try:
            if torch.allclose(head(model(probe).logits), whole, atol=1e-4):
                return head
        except (RuntimeError, AttributeError):
            pass
    model.set_submodule(name, head)
    return nn.Identity()
