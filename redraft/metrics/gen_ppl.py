"""Generative perplexity: how surprised a left-to-right model is by a text."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from redraft.backbones import hub
from redraft.backbones.cpu import pack_linear_layers
from redraft.backbones.pretrained import detach_head, fitting, load_strictly, load_tokenizer
from redraft.decoding.frame import pad
from redraft.errors import RedraftError
from redraft.metrics.base import Summed, perplexity
from redraft.metrics.intervals import Array

TOKENS_A_BATCH = 2048
HEAD_ROWS = 256
LONGEST_WINDOW = 2048


def _use_plain_layers(model: nn.Module) -> None:
    """Swap GPT-2's transposed linear layers and spelled-out GELU for torch's faster equals."""
    from transformers.activations import NewGELUActivation
    from transformers.pytorch_utils import Conv1D

    for name, layer in list(model.named_modules()):
        if isinstance(layer, NewGELUActivation):
            model.set_submodule(name, nn.GELU(approximate="tanh"))
        elif isinstance(layer, Conv1D):
            linear = nn.Linear(layer.nx, layer.nf, device="meta")
            linear.weight, linear.bias = nn.Parameter(layer.weight.detach().T), layer.bias
            model.set_submodule(name, linear)


@torch.inference_mode()
def _reads_ahead(model: Any) -> bool:
    """transformers loads a masked LM as a causal one, and leaves its attention as it was."""
    first, second = model(torch.tensor([[5, 6, 7, 8], [5, 6, 9, 4]])).logits[:, :2]
    return bool((first - second).abs().max() > 1e-4 * first.abs().max())


class CausalScorer:
    """Holds the model, which as a part of the metric would enter users' checkpoints."""

    def __init__(self, name: str, device: torch.device) -> None:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        folder = hub.locate(name)
        self.tokenizer, self.device = load_tokenizer(AutoTokenizer, folder), device
        with fitting(name, "Choose a smaller model for gen-PPL."):
            self.model = load_strictly(
                AutoModelForCausalLM, folder, allow_extra=True, dtype=torch.float32
            )
            self.model.config.use_cache = False
            if _reads_ahead(self.model):
                raise RedraftError(
                    f"{name} sees the tokens that it is to predict. Gen-PPL needs a left-to-right "
                    "model, such as openai-community/gpt2."
                )
            self.head = detach_head(self.model).to(device)
            self.model.to(device)
        if not isinstance(self.head, nn.Identity):
            _use_plain_layers(self.model)
            pack_linear_layers(nn.ModuleList([self.model, self.head]))
        starts = (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id)
        if starts == (None, None):
            raise RedraftError(
                f"{name} has no start or end token, so it cannot score a first word."
            )
        self.start = next(id_ for id_ in starts if id_ is not None)
        self.size = min(
            getattr(self.model.config, "max_position_embeddings", LONGEST_WINDOW), LONGEST_WINDOW
        )

    def encode(self, text: str) -> list[int]:
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return self.tokenizer(text, **options)["input_ids"]

    def _windows(self, ids: list[int]) -> list[tuple[list[int], int]]:
        """Runs of ids, each with how many at its end it scores. Later ones overlap by half."""
        ids, windows, done = [self.start, *ids], [], 1
        while done < len(ids):
            end = min(len(ids), self.size if done == 1 else done + self.size // 2)
            windows.append((ids[max(0, end - self.size) : end], end - done))
            done = end
        return windows

    @torch.inference_mode()
    def nats(self, texts: Sequence[list[int]]) -> Tensor:
        """``[B]``, the negative log-likelihood of every token of each text."""
        device = self.device
        windows = [(row, *window) for row, ids in enumerate(texts) for window in self._windows(ids)]
        windows.sort(key=lambda window: -len(window[1]))
        totals = torch.zeros(len(texts), dtype=torch.float64, device=device)
        while windows:
            count = max(1, TOKENS_A_BATCH // len(windows[0][1]))
            # Padding is work for nothing, so a batch ends where its texts get a tenth shorter.
            batch = [w for w in windows[:count] if len(w[1]) >= 0.9 * len(windows[0][1])]
            del windows[: len(batch)]
            # Padding on the right is out of a causal model's sight, and needs no mask.
            tokens = pad([ids for _, ids, _ in batch], self.start).to(device)
            scored = pad(
                [[False] * (len(ids) - 1 - n) + [True] * n for _, ids, n in batch], False
            ).to(device)
            hidden, targets = self.model(tokens[:, :-1]).logits[scored], tokens[:, 1:][scored]
            chunks = zip(hidden.split(HEAD_ROWS), targets.split(HEAD_ROWS), strict=True)
            nats = torch.cat(
                [F.cross_entropy(self.head(h), y, reduction="none") for h, y in chunks]
            )
            rows = torch.tensor([row for row, _, n in batch for _ in range(n)], device=device)
            totals.index_add_(0, rows, nats.double())
        return totals


class GenerativePerplexity(Summed):
    """exp of the mean negative log-likelihood over all tokens of all texts.

    Each text follows a start token, so its first token counts too. Read it beside entropy and
    repetition: a text that loops scores well.
    """

    name = "gen_ppl"
    higher_is_better = False

    def __init__(self, model: str = "openai-community/gpt2-large", **options: Any) -> None:
        super().__init__(**options)
        self.model = model
        self._scorer: CausalScorer | None = None

    @property
    def scorer(self) -> CausalScorer:
        """Loaded on first use, onto the metric's device."""
        if self._scorer is None or self._scorer.device != self.device:
            with torch.inference_mode(False):
                self._scorer = CausalScorer(self.model, self.device)
        return self._scorer

    def prepare(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {**options, "model": hub.fingerprint(hub.locate(self.model), subfolders=True)}

    def rehearse(self) -> None:
        self.statistics(["A test."])

    def statistics(self, texts: Sequence[str]) -> Tensor:
        encoded = [self.scorer.encode(text) for text in texts]
        nats = self.scorer.nats(encoded).tolist()
        return self.table(list(zip(nats, map(len, encoded), strict=True)))

    @classmethod
    def values(cls, totals: Array) -> dict[str, Array]:
        return {cls.name: perplexity(totals)}
