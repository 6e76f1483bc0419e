"""Semantic similarity of texts to their drafts."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from redraft.backbones import hub
from redraft.backbones.pretrained import check_vocabulary, fitting, load_strictly
from redraft.errors import RedraftError
from redraft.metrics.base import Summed


class Embedder:
    """Holds the model, which as a part of the metric would enter users' checkpoints."""

    def __init__(self, name: str, adapter: str | None) -> None:
        from sentence_transformers import SentenceTransformer

        folder = str(hub.locate(name))
        loading = {"use_safetensors": True, "dtype": torch.float32}
        try:
            with fitting(name, "Choose a smaller model for similarity."):
                self.model = SentenceTransformer(
                    folder, device="cpu", trust_remote_code=False, model_kwargs=loading
                )
            check_vocabulary(self.model.tokenizer, Path(folder))
            # It leaves weights random that the files lack, as where a model needs code of its own.
            network = type(self.model.transformers_model)
            load_strictly(network, Path(folder), allow_extra=True, optional="pooler.")
            if adapter is not None:
                self.model.load_adapter(f"{folder}/{adapter}", adapter_name=adapter)
                self.model.set_adapter(adapter)
        except RedraftError:
            raise
        except Exception as error:  # A model that needs remote code fails in many ways.
            raise RedraftError(f"Cannot load {name}: {error!s:.200}") from error

    def pieces(self, text: str) -> list[tuple[str, int]]:
        """Even parts that each fit the model, with their token counts."""
        tokenizer = self.model.tokenizer
        encoded = tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        starts = [start for start, _ in encoded["offset_mapping"]]
        fits = (self.model.max_seq_length or 512) - tokenizer.num_special_tokens_to_add()
        if len(starts) <= fits:
            return [(text, max(len(starts), 1))]
        # A cut inside a word can add tokens, so every part is measured again.
        count = -(-len(starts) // fits)
        cuts = [0, *(starts[len(starts) * i // count] for i in range(1, count)), len(text)]
        return [piece for i in range(count) for piece in self.pieces(text[cuts[i] : cuts[i + 1]])]

    def embed(self, texts: Sequence[str], device: torch.device) -> Tensor:
        """``[B, D]``: the mean of a text's parts, weighted by their length."""
        parts = [(row, *piece) for row, text in enumerate(texts) for piece in self.pieces(text)]
        rows, pieces, weights = zip(*parts, strict=True)
        vectors = self.model.encode(
            list(pieces), device=str(device), convert_to_tensor=True, show_progress_bar=False
        )
        weighted = F.normalize(vectors.cpu().double()) * torch.tensor(weights)[:, None]
        return weighted.new_zeros(len(texts), weighted.shape[1]).index_add_(
            0, torch.tensor(rows), weighted
        )


class Similarity(Summed):
    """The mean cosine between the sentence embeddings of a text and its draft.

    Args:
        adapter: a subfolder of the model that holds a LoRA, such as jina's ``text_matching``.
    """

    name = "similarity"
    compares = True

    def __init__(
        self,
        model: str = "sentence-transformers/all-MiniLM-L6-v2",
        adapter: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.model, self.adapter = model, adapter

    @cached_property
    def embedder(self) -> Embedder:
        with torch.inference_mode(False):
            return Embedder(self.model, self.adapter)

    def prepare(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {**options, "model": hub.fingerprint(hub.locate(self.model), subfolders=True)}

    def rehearse(self) -> None:
        self.statistics(["A test."], ["A trial."])

    def statistics(self, texts: Sequence[str], drafts: Sequence[str]) -> Tensor:
        pairs = list(zip(texts, drafts, strict=True))
        changed = list(dict.fromkeys(side for pair in pairs if pair[0] != pair[1] for side in pair))
        embedded = self.embedder.embed(changed, self.device) if changed else ()
        vectors = dict(zip(changed, embedded, strict=True))

        def cosine(a: str, b: str) -> float:
            return 1.0 if a == b else float(F.cosine_similarity(vectors[a], vectors[b], 0))

        return self.table([(cosine(a, b), 1) if (a + b).strip() else (0, 0) for a, b in pairs])
