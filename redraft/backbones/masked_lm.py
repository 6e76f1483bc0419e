"""Any masked language model that transformers knows, such as RoBERTa."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForMaskedLM, AutoTokenizer
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from redraft.backbones.base import Backbone, Defaults, select
from redraft.backbones.checkpoint import FAMILIES
from redraft.backbones.codec import Codec
from redraft.backbones.pretrained import detach_head, load_strictly, load_tokenizer
from redraft.diffusion.noise import Noise
from redraft.errors import RedraftError


class MaskedLM(Backbone):
    """Its training replaces some tokens at random, so it can also revise what it sees."""

    @property
    def wrapping(self) -> tuple[list[int], list[int]]:
        tokenizer = self.codec.tokenizer
        ids = tokenizer(tokenizer.mask_token)["input_ids"]
        middle = ids.index(self.noise.mask_id)
        return ids[:middle], ids[middle + 1 :]

    def hidden(
        self,
        tokens: Tensor,
        t: Tensor | None = None,
        attention_mask: Tensor | None = None,
        at: Tensor | None = None,
    ) -> Tensor:
        positions = {}
        if attention_mask is not None and not attention_mask[:, 0].all():
            # Absolute positions must count from each row's first real token.
            count = attention_mask.long().cumsum(1) - 1
            positions["position_ids"] = count.clamp(min=0) + _first_position(self.network)
        return select(self.network(tokens, attention_mask=attention_mask, **positions).logits, at)


def _first_position(model: Any) -> int:
    """RoBERTa and its kin number positions from just after their padding id."""
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return 0 if padding is None else padding + 1


def load(folder: Path, config: dict[str, Any], dtype: torch.dtype | None) -> MaskedLM:
    """The backbone in ``folder``. A ``dtype`` of None leaves the choice to the family."""
    if config.get("model_type") not in MODEL_FOR_MASKED_LM_MAPPING_NAMES or "auto_map" in config:
        raise RedraftError(
            f"{folder} has the model_type '{config.get('model_type')}'"
            f"{', with code of its own' * ('auto_map' in config)}. Redraft loads "
            f"{', '.join(FAMILIES)}, and the masked LMs that transformers knows."
        )
    tokenizer = load_tokenizer(AutoTokenizer, folder)
    # Poolers and next-sentence heads are the extra weights of many such checkpoints.
    model = load_strictly(
        AutoModelForMaskedLM, folder, allow_extra=True, dtype=dtype or torch.float32
    )
    mask_id, end_ids = tokenizer.mask_token_id, [tokenizer.sep_token_id, tokenizer.eos_token_id]
    if mask_id is None:
        raise RedraftError(f"The tokenizer in {folder} has no mask token.")
    positions = model.config.max_position_embeddings - _first_position(model)
    return MaskedLM(
        head=detach_head(model),
        network=model,
        codec=Codec(tokenizer, mask_id=mask_id, end_ids=end_ids),
        noise=Noise(model.config.vocab_size, mask_id, unscheduled_replacements=True),
        max_length=min(positions, tokenizer.model_max_length),
        defaults=Defaults(length=32, steps=32),
        folder=folder,
    )
