"""Load with transformers so that no weight is left random, and no tokenizer empty."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from redraft.errors import RedraftError
from redraft.storage import read_json


@contextmanager
def fitting(name: object, advice: str) -> Iterator[None]:
    """Report that a model's weights do not fit, which no smaller batch would cure."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate" in str(error):
            raise RedraftError(f"The weights of {name} do not fit in memory. {advice}") from error
        raise


def require(path: Path, config: dict[str, Any], supported: dict[str, Any]) -> None:
    """Refuse a config that describes another network than the one we would build."""
    for name, value in supported.items():
        if (config.get(name, value) or None) != (value or None):
            raise RedraftError(f"{path}: {name}={config[name]!r} is not supported, only {value!r}.")


def check_vocabulary(tokenizer: Any, folder: Path) -> None:
    """Refuse the empty tokenizer that transformers makes where a folder lacks its files."""
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise RedraftError(f"{folder} has no tokenizer files. Copy those of its base model there.")


@contextmanager
def reading_tokenizer(folder: Path) -> Iterator[None]:
    """Report any failure as a fault of the tokenizer's files."""
    try:
        yield
    except Exception as error:  # The tokenizers library raises the bare type.
        cause = str(error).strip().partition("\n")[0]
        raise RedraftError(f"The tokenizer in {folder} is missing or damaged: {cause}") from error


def load_tokenizer(tokenizer_class: Any, folder: Path) -> Any:
    """``from_pretrained``, for a tokenizer that is all there."""
    with reading_tokenizer(folder):
        tokenizer = tokenizer_class.from_pretrained(folder, trust_remote_code=False)
    check_vocabulary(tokenizer, folder)
    return tokenizer


def end_ids(folder: Path, config: dict[str, Any]) -> list[Any]:
    """Every ``eos_token_id`` of a model's config and of its generation config."""
    path = folder / "generation_config.json"
    found = [c.get("eos_token_id") for c in (config, read_json(path) if path.exists() else {})]
    return [id_ for ids in found for id_ in (ids if isinstance(ids, list) else [ids])]


def check_keys(folder: Path, **problems: Collection[Any]) -> None:
    """Refuse a checkpoint if any of the named collections of keys is not empty."""
    for problem, keys in problems.items():
        if keys:
            shown = ", ".join(sorted(map(str, keys))[:3])
            raise RedraftError(f"{folder}: {len(keys)} {problem} weight(s), such as {shown}.")


def stored_weights(folder: Path) -> dict[str, Tensor]:
    """The tensors of ``model.safetensors``, or of the shards that its index names."""
    index = folder / "model.safetensors.index.json"
    files = (
        set(read_json(index)["weight_map"].values()) if index.exists() else {"model.safetensors"}
    )
    return {name: x for file in sorted(files) for name, x in load_file(folder / file).items()}


def assign_strictly(network: nn.Module, weights: dict[str, Tensor], folder: Path) -> None:
    """Give a network of ours, which may be on the meta device, just the weights that it has."""
    wanted = network.state_dict()
    check_keys(
        folder,
        missing=wanted.keys() - weights.keys(),
        unexpected=weights.keys() - wanted.keys(),
        misshapen=[
            k for k in wanted.keys() & weights.keys() if wanted[k].shape != weights[k].shape
        ],
    )
    network.load_state_dict(weights, assign=True)


def load_strictly(
    model_class: Any, folder: Path, *, allow_extra: bool = False, optional: str = "", **options: Any
) -> Any:
    """``from_pretrained`` from safetensors alone, where a key that does not fit is an error.

    Args:
        optional: the start of the keys that may be missing, since they are never used.
    """
    try:
        model, report = model_class.from_pretrained(
            None if "state_dict" in options else folder,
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
        missing=[k for k in report["missing_keys"] if not (optional and k.startswith(optional))],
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
