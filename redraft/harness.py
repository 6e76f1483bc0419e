"""The model ``redraft`` of lm-evaluation-harness. It needs the extra ``redraft[harness]``."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import torch
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.api.registry import register_model
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window
from torch import Tensor, distributed
from tqdm import tqdm

from redraft.backbones.codec import Rendered
from redraft.decoding.frame import room
from redraft.decoding.likelihood import Likelihood, likelihoods, split_ids
from redraft.errors import RedraftError
from redraft.jobs.harness import for_task, own_device, pipeline_of
from redraft.pipeline import Pipeline
from redraft.settings import MAX_STEPS
from redraft.tasks import Example

T = TypeVar("T")


@register_model("redraft")
class RedraftLM(LM):
    """A pipeline as the harness sees it. Chat templates apply only where the harness asks for them.

    Args:
        pipeline: or else ``options``, such as ``backbone=sdar`` and ``sampler.steps=64``.
        pretrained: short for ``backbone.path``.
        draws: of each likelihood.
        device: by default the pipeline's, or else a GPU if there is one.

    Example:
        >>> model = RedraftLM(Pipeline.from_pretrained("mini"), draws=16)
        >>> model.world_size
        1
    """

    def __init__(
        self,
        pipeline: Pipeline | None = None,
        *,
        pretrained: str | None = None,
        draws: int = 128,
        batch_size: int | str | None = None,
        max_batch_size: int | None = None,
        device: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        options |= {"backbone.path": pretrained} if pretrained else {}
        if (pipeline is None) != bool(options):
            raise RedraftError(
                "Give either a pipeline, or options such as backbone=llada or pretrained=FOLDER."
            )
        if type(draws) is not int or not 1 <= draws <= MAX_STEPS:
            raise RedraftError(f"draws should be a whole number from 1 to {MAX_STEPS:,}.")
        own = own_device(device or (str(pipeline.backbone.device) if pipeline else "auto"))
        pipeline = pipeline or pipeline_of(options, own)
        if pipeline.backbone.device.type != own.type or own.index is not None:
            pipeline = replace(pipeline, backbone=pipeline.backbone.to(own))
        size = int(batch_size or 0) if str(batch_size).isdigit() else pipeline.sequences_at_once
        self.pipeline = replace(pipeline, batch_size=min(size, max_batch_size or size) or None)
        self.draws, self._device = draws, torch.device("cpu")
        if distributed.is_initialized():
            self._rank, self._world_size = distributed.get_rank(), distributed.get_world_size()

    def generate_until(self, requests: list[Instance]) -> list[str]:
        """A task's ``max_gen_toks`` and ``temperature`` count where the sampler sets none."""
        groups: dict[str, list[int]] = defaultdict(list)
        for number, request in enumerate(requests):
            groups[json.dumps(request.args[1], sort_keys=True)].append(number)
        repeats, texts = Counter[str](), {}
        for asked, numbers in groups.items():
            options, examples = json.loads(asked), []
            for request in (requests[number] for number in numbers):
                repeats[key := f"{request.task_name}/{request.doc_id}"] += 1
                examples.append(Example(key, f"{key}/{repeats[key]}", Rendered(request.args[0])))
            pipeline = replace(self.pipeline, sampler=for_task(self.pipeline.sampler, options))
            for index, record in self._shown(
                pipeline.results(examples), "generating", len(numbers)
            ):
                number, text = numbers[index], record.stopped_at(options.get("until") or ()).text
                self.cache_hook.add_partial("generate_until", requests[number].args, text)
                texts[number] = text
        return [texts[number] for number in range(len(requests))]

    def loglikelihood(self, requests: list[Instance]) -> list[tuple[float, bool]]:
        backbone = self.pipeline.backbone
        pairs = [
            split_ids(backbone, Rendered(request.args[0]), request.args[1]) for request in requests
        ]
        results = [
            (found.log_probability, found.is_greedy) for found in self._likelihoods(pairs, True)
        ]
        for request, result in zip(requests, results, strict=True):
            self.cache_hook.add_partial("loglikelihood", request.args, result)
        return results

    def loglikelihood_rolling(self, requests: list[Instance]) -> list[float]:
        """The sum over windows that score each token once, with as much before it as fits."""
        backbone, pairs, owners = self.pipeline.backbone, [], []
        start, size = backbone.codec.prompt(""), room(backbone, 1)
        for number, request in enumerate(requests):
            windows = get_rolling_token_windows(backbone.codec.encode(request.args[0]), -1, size, 1)
            for context, tokens in map(make_disjoint_window, windows):
                pairs.append((start if context == [-1] else context, tokens))
                owners.append(number)
        totals = [0.0] * len(requests)
        for number, found in zip(owners, self._likelihoods(pairs, False), strict=True):
            totals[number] += found.log_probability
        return totals

    def _likelihoods(
        self, pairs: Sequence[tuple[list[int], list[int]]], checks_greedy: bool
    ) -> list[Likelihood]:
        pipeline = self.pipeline
        settings = self.draws, pipeline.seed, pipeline.sequences_at_once, checks_greedy
        found = likelihoods(pipeline.backbone, pairs, *settings)
        results = dict(self._shown(found, "scoring", len(pairs)))
        return [results[number] for number in range(len(pairs))]

    def _shown(self, results: Iterator[T], work: str, total: int) -> Iterator[T]:
        return iter(tqdm(results, work, total, disable=self.rank > 0 or None))

    def apply_chat_template(
        self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True
    ) -> str:
        codec = self.pipeline.backbone.codec
        if not codec.chats:
            raise RedraftError(
                "This backbone has no chat template. Leave out --apply_chat_template."
            )
        ending = {
            "add_generation_prompt": add_generation_prompt,
            "continue_final_message": not add_generation_prompt,
        }
        return codec.tokenizer.apply_chat_template(
            chat_history, tokenize=False, **ending, **codec.template_options
        )

    def chat_template(self, chat_template: bool | str = False) -> str | None:
        return self.pipeline.backbone.codec.tokenizer.chat_template if chat_template else None

    @property
    def tokenizer_name(self) -> str:
        return self.pipeline.backbone.checkpoint.fingerprint

    def all_gather(self, tensor: Tensor) -> Tensor:
        return torch.stack(self.gather_object(tensor))

    def gather_object(self, obj: Any, dst: int = 0) -> list[Any]:
        gathered = [obj] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(gathered, obj)
        return gathered

    def barrier(self) -> None:
        self.gather_object(None)
