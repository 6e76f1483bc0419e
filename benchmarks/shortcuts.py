"""What stopping early, the coarse head and int8 save, each against decoding without it."""

import multiprocessing
import resource
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch

from benchmarks import checkpoints
from benchmarks.features import PROSE, Row
from benchmarks.repair import ROBERTA
from benchmarks.timing import DEVICE, DTYPE, seconds
from redraft import Pipeline, load_backbone
from redraft.backbones import Backbone
from redraft.decoding.correct import Corrector
from redraft.decoding.unmask import Unmask
from redraft.records import Record

LENGTH = 512


def _ending_on_cue(backbone: Backbone, lengths: dict[int, int]) -> None:
    """Random weights never end a text. Have them do so at the length of each prompt's id."""
    hidden, codec = backbone.hidden, backbone.codec
    embeddings = backbone.network.get_parameter("embed_tokens.weight")  # The head is tied to them.
    ending = 100 * embeddings[codec.end_ids[0]]
    table = torch.zeros(backbone.noise.vocab_size, dtype=torch.long, device=DEVICE)
    table[list(lengths)] = table.new_tensor(list(lengths.values()))

    def cued(tokens: torch.Tensor, t: Any, mask: Any, at: torch.Tensor) -> torch.Tensor:
        is_past = at > table[tokens[:, :1]]
        return ending.where(is_past[..., None], hidden(tokens, t, mask, at))

    backbone.hidden, codec.chats = cued, False  # type: ignore[method-assign, assignment]


def stopping(root: Path) -> Iterator[Row]:
    """Answers of 15% to 95% of the window, so that 45% is padding, as in LLaDA's at this length."""
    layers, steps, size = (28, 128, 16) if DEVICE == "cuda" else (2, 16, 4)
    backbone = load_backbone(
        checkpoints.qwen3_checkpoint(root, "qwen3_mdlm", layers), DEVICE, DTYPE
    )
    prompts = [chr(48 + number) for number in range(4 * size)]
    shares = torch.linspace(0.15, 0.95, len(prompts))
    shares = shares[torch.randperm(len(prompts), generator=torch.Generator().manual_seed(0))]
    lengths = zip(prompts, (shares * LENGTH).long().tolist(), strict=True)
    _ending_on_cue(backbone, {backbone.codec.encode(prompt)[0]: n for prompt, n in lengths})
    pipeline = Pipeline(
        backbone, Unmask(length=LENGTH, steps=steps, block_length=32), batch_size=size
    )
    pipeline.generate(prompts[0], steps=1)
    whole: list[str] = []
    for stops in (False, True):
        records, passes = list[Record](), list[None]()
        with backbone.network.register_forward_pre_hook(lambda *_, own=passes: own.append(None)):
            elapsed = seconds(
                lambda own=records, x=stops: own.extend(pipeline.generate(prompts, stop_early=x))  # type: ignore[misc]
            )
        whole = whole or [record.text for record in records]
        yield {
            "work": f"stop_early={stops}",
            "Python, s": elapsed,
            "batches": len(passes),
            "rows a batch": sum(record.forwards for record in records) / len(passes),
            "same texts": whole == [record.text for record in records],
        }


def heads(root: Path) -> Iterator[Row]:
    """A round of correction on 500 tokens: with the whole head, by default, and in int8."""
    gidd = str(checkpoints.gidd_checkpoint(root, "small"))
    for name, path in (("GIDD-small", gidd), ("roberta-base", ROBERTA)):
        ways = {way: load_backbone(path, DEVICE, DTYPE) for way in ("whole head, s", "default, s")}
        ways["whole head, s"].coarse_head = None
        ways["int8, s"] = load_backbone(path, DEVICE, "int8")
        codec = ways["int8, s"].codec
        text = codec.decode(codec.encode(PROSE)[:500])
        pipeline = Pipeline(ways["default, s"], corrector=Corrector(steps=4))
        runs = {
            way: partial(replace(pipeline, backbone=b).correct, text) for way, b in ways.items()
        }
        rounds = {way: run()[0].forwards for way, run in runs.items()}
        times = [{way: seconds(run) / rounds[way] for way, run in runs.items()} for _ in range(3)]
        yield {"work": name, **{way: median(turn[way] for turn in times) for way in ways}}


def _decode_in_int8(folder: Path) -> Row:
    loaded: list[Pipeline] = []
    loading = seconds(lambda: loaded.append(Pipeline.from_pretrained(folder, dtype="int8")))
    step = seconds(lambda: loaded[0].generate(PROSE[:45], length=64, steps=2)) / 2
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {
        "work": "LLaDA, 32 layers, int8",
        "loading, s": loading,
        "a step, s": step,
        "peak, GB": peak,
    }


def whole_llada(root: Path) -> Iterator[Row]:
    """On the CPU, in a process of its own. The checkpoint takes 16 GB of disk."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as one:
        folder = one.submit(checkpoints.llada_checkpoint, root, 32).result()
        yield one.submit(_decode_in_int8, folder).result()
