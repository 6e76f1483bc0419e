"""The model ``redraft`` of lm-evaluation-harness. It needs the extra ``redraft[harness]``."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from lm_eval.api.instance import Instance
from lm_eval.api.model import LM
from lm_eval.api.registry import register_model
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window
from torch import Tensor, distributed
from tqdm import tqdm

from redraft.backbones.codec import Rendered
from redraft.config import compose
from redraft.decoding.frame import room
from redraft.decoding.likelihood import Likelihood, likelihoods, split_ids
from redraft.errors import RedraftError, no_such_option
from redraft.jobs import inert
from redraft.jobs.parts import Parts
from redraft.pipeline import Pipeline
from redraft.settings import MAX_STEPS, checked
from redraft.tasks import Example

_GROUPS = ("backbone", "sampler", "planner", "correction", "seed", "experiment")
_GENERATION_OPTIONS = ("until", "do_sample", "temperature", "top_p", "max_gen_toks")


def _device(name: str | None) -> torch.device:
    """This rank's. Under torchrun or accelerate, it joins the others first."""
    kind = torch.device(name or "cuda").type
    if kind == "cuda" and not torch.cuda.is_available():  # The harness asks for one by default.
        name = kind = "cpu"
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return torch.device(name or kind)
    if not distributed.is_initialized():
        distributed.init_process_group("gloo")  # Only counts and results pass between ranks.
    return torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if kind == "cuda" else kind)


def _pipeline(options: Mapping[str, Any], device: torch.device) -> Pipeline:
    """From the options of ``redraft evaluate``, with no correction unless one is named."""
    for name in (name for name in options if name.partition(".")[0] not in _GROUPS):
        raise no_such_option(name, [*_GROUPS, "pretrained", "draws"])
    words = [f"{name}={x if isinstance(x, str) else json.dumps(x)}" for name, x in options.items()]
    config = compose("evaluate", words + ["correction=none"] * ("correction" not in options))
    config.pop("needs_file", None)  # The harness brings the texts.
    parts = Parts(config)
    idle = [inert.of_sampler(parts.sampler, parts.checkpoint), inert.of_training(config, None)]
    idle += [inert.of_corrector(parts.corrector, parts.checkpoint)] if parts.corrector else []
    inert.refuse(config, *idle, inert.of_planner(parts.planner))
    return parts.pipeline(device)


@register_model("redraft")
class RedraftLM(LM):
    """A pipeline as the harness sees it. Chat templates apply only where the harness asks for them.

    Args:
        pipeline: or else ``options``, such as ``backbone=sdar`` and ``sampler.steps=64``.
        pretrained: short for ``backbone.path``.
        draws: of each likelihood.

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
        own = _device(device or (pipeline.backbone.device.type if pipeline else None))
        pipeline = pipeline or _pipeline(options, own)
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
            options, examples = json.loads(asked), {}
            for number in numbers:
                request = requests[number]
                repeats[key := f"{request.task_name}/{request.doc_id}"] += 1
                examples[number] = Example(key, f"{key}/{repeats[key]}", Rendered(request.args[0]))
            pipeline = self._generating(options).suited_to(list(examples.values()))
            for batch in self._batches(
                sorted(numbers, key=lambda n: -examples[n].size), "generating"
            ):
                for number, record in zip(
                    batch, pipeline.run([examples[n] for n in batch]), strict=True
                ):
                    texts[number] = record.stopped_at(options.get("until") or ()).text
                    self.cache_hook.add_partial(
                        "generate_until", requests[number].args, texts[number]
                    )
        return [texts[number] for number in range(len(requests))]

    def _generating(self, options: dict[str, Any]) -> Pipeline:
        for name in options.keys() - _GENERATION_OPTIONS:
            raise RedraftError(
                f"The generation option '{name}' is not supported, only "
                f"{', '.join(_GENERATION_OPTIONS)}."
            )
        sampler, asked = self.pipeline.sampler, {"length": options.get("max_gen_toks")}
        if options.get("do_sample", bool(options.get("temperature"))):
            asked["temperature"] = options.get("temperature", 1.0)
        changes = {
            k: x for k, x in asked.items() if x is not None and getattr(sampler, k, 0) is None
        }
        if "top_p" in options and getattr(sampler, "top_p", None) == 1:
            changes["top_p"] = options["top_p"]
        with checked("sampler"):
            return replace(self.pipeline, sampler=replace(sampler, **changes))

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
        pipeline, results = self.pipeline, dict[int, Likelihood]()
        order = sorted(range(len(pairs)), key=lambda number: -sum(map(len, pairs[number])))
        for batch in self._batches(order, "scoring"):
            found = likelihoods(
                pipeline.backbone,
                [pairs[n] for n in batch],
                self.draws,
                pipeline.seed,
                len(batch),
                checks_greedy,
            )
            results.update(zip(batch, found, strict=True))
        return [results[number] for number in range(len(pairs))]

    def _batches(self, numbers: list[int], work: str) -> Iterator[list[int]]:
        size = self.pipeline.sequences_at_once
        for first in tqdm(range(0, len(numbers), size), work, disable=self.rank > 0 or None):
            yield numbers[first : first + size]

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
