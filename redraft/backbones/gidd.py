"""GIDD checkpoints in the layout of ``dvruette/gidd-*`` on the Hub."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save as serialize
from tokenizers import Tokenizer
from torch import Tensor
from transformers import PreTrainedTokenizerFast

from redraft.backbones.base import Backbone, Defaults
from redraft.backbones.codec import Codec
from redraft.backbones.dit import Dit, DitConfig
from redraft.backbones.pretrained import assign_strictly, reading_tokenizer, stored_weights
from redraft.diffusion.noise import Noise
from redraft.errors import RedraftError
from redraft.storage import to_json, write_bytes

END, MASK, UNKNOWN = "<|endoftext|>", "[MASK]", "[UNK]"
# Saved by the authors' code; we compute the first and rule out the mask ourselves.
_DERIVED_KEYS = ("rotary_emb.", "logit_bias")


class Gidd(Backbone):
    """A time-conditioned denoiser that has only ever seen inputs of its full length."""

    network: Dit
    fixed_length = True

    def hidden(
        self,
        tokens: Tensor,
        t: Tensor | None = None,
        attention_mask: Tensor | None = None,
        at: Tensor | None = None,
    ) -> Tensor:
        if t is None:
            real = torch.ones_like(tokens) if attention_mask is None else attention_mask
            t = ((tokens == self.noise.mask_id) * real).sum(1) / real.sum(1)
        eps = self.network.config.t_eps
        return self.network(tokens, t.clamp(eps, 1 - eps), attention_mask, at)


def gidd_codec(tokenizer: Tokenizer, anchored: bool = False) -> Codec:
    """The codec of a GIDD vocabulary, where one token starts, ends and pads a text.

    An ``anchored`` model gets that token first even with no prompt. Its positions are relative,
    so without it a window of masks has no beginning.
    """
    if tokenizer.token_to_id(MASK) is None or tokenizer.token_to_id(END) is None:
        raise RedraftError(f"A GIDD tokenizer needs the tokens {MASK} and {END}.")
    unknown = {} if tokenizer.token_to_id(UNKNOWN) is None else {"unk_token": UNKNOWN}
    wrapped = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=END, eos_token=END, mask_token=MASK, **unknown
    )
    end = wrapped.eos_token_id
    return Codec(
        wrapped,
        mask_id=wrapped.mask_token_id,
        end_ids=[end],
        start_id=end,
        empty_prompt=[end] * anchored,
    )


def load_dit(
    folder: Path, shape: DitConfig, stored: dict[str, Tensor], dtype: torch.dtype | None
) -> Dit:
    """The network with the ``stored`` weights, in float32 unless ``dtype`` says otherwise."""
    with torch.device("meta"):
        network = Dit(shape)
    assign_strictly(
        network, {k: x for k, x in stored.items() if not k.startswith(_DERIVED_KEYS)}, folder
    )
    return network.to(dtype or torch.float32)


def load(folder: Path, config: dict[str, Any], dtype: torch.dtype | None) -> Gidd:
    """The backbone in ``folder``. A ``dtype`` of None leaves the choice to the family."""
    names = {field.name for field in fields(DitConfig)}
    shape = DitConfig(**{name: value for name, value in config.items() if name in names})
    network = load_dit(folder, shape, stored_weights(folder), dtype)
    with reading_tokenizer(folder):
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    codec = gidd_codec(tokenizer, config.get("redraft_anchored", False))
    if len(codec.tokenizer) > shape.vocab_size:
        raise RedraftError(f"{folder}: the tokenizer has more ids than the model's vocab_size.")
    return Gidd(
        network=network,
        head=network.output_layer.linear,
        codec=codec,
        noise=Noise(shape.vocab_size, codec.mask_id, shape.p_uniform),
        max_length=shape.max_seq_len,
        defaults=Defaults(
            **{"length": shape.max_seq_len, "steps": 128, **config.get("redraft", {})}
        ),
        folder=folder,
    )


def save(folder: Path, network: Dit, codec: Codec, defaults: Defaults, **training: Any) -> None:
    """Write a checkpoint that ``load`` opens. ``training`` is for the record."""
    config = {"model_type": "dit", "architectures": ["DIT"], **asdict(network.config)}
    if codec.empty_prompt:
        config["redraft_anchored"] = True
    config |= {
        "redraft": {k: x for k, x in asdict(defaults).items() if x is not None},
        "redraft_training": training,
    }
    write_bytes(folder / "config.json", to_json(config).encode())
    write_bytes(folder / "model.safetensors", serialize(network.state_dict()))
    codec.tokenizer.save_pretrained(folder)
