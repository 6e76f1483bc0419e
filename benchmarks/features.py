"""Each feature at the released shapes, through Python and through the command line."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import checkpoints
from benchmarks.checkpoints import GIDD, Shape
from benchmarks.timing import DEVICE, DTYPE, command, counting_flops, matmul_rate, seconds
from redraft import Pipeline, load_backbone
from redraft.decoding.ancestral import Ancestral
from redraft.decoding.correct import Corrector
from redraft.decoding.unmask import Unmask
from redraft.metrics import GenerativePerplexity, SelfPerplexity, Similarity

Row = dict[str, Any]
ON_GPU = DEVICE == "cuda"
BATCHES = (1, 32) if ON_GPU else (1, 4)
PROSE = " ".join((Path(__file__).parents[1] / "LICENSE").read_text().split())
ONLY = "metrics=text " + " ".join(
    f"metrics.{name}=null"
    for name in ("self_accuracy", "entropy", "repetition", "bleu", "changed_tokens")
)


def _file(root: Path, column: str, texts: list[str]) -> Path:
    path = root / "input.jsonl"
    path.write_text("".join(json.dumps({column: text}) + "\n" for text in texts))
    return path


def _row(name: str, texts: int, python: float, flops: float | None, options: str) -> Row:
    floor = flops and flops / matmul_rate()
    return {
        "work": name,
        "texts": texts,
        "Python, s": python,
        "floor, s": floor,
        "over floor": floor and python / floor,
        "command, s": command(
            f"evaluate logger=none task=text batch_size={texts} {options}"
        ).seconds,
    }


def _timed(
    name: str, texts: int, pipeline: Pipeline, shape: Shape, action: Callable[[], Any], options: str
) -> Row:
    if ON_GPU:
        action()
    with counting_flops(pipeline.backbone, shape) as flops:
        python = seconds(action)
    model = f"backbone.path={pipeline.backbone.folder} backbone.dtype={DTYPE}"
    return _row(name, texts, python, sum(flops), f"{model} {options}")


def gidd(root: Path) -> Iterator[Row]:
    steps, rounds = (128, 32) if ON_GPU else (4, 2)
    for size, shape in GIDD.items():
        backbone = load_backbone(checkpoints.gidd_checkpoint(root, size), DEVICE, DTYPE)
        pipeline, codec = (
            Pipeline(backbone, Ancestral(steps=steps), batch_size=max(BATCHES)),
            backbone.codec,
        )
        pipeline.generate(steps=1)
        for count in BATCHES if size == "small" or ON_GPU else BATCHES[:1]:
            timed = partial(_timed, texts=count, pipeline=pipeline, shape=shape)
            options = (
                f"task.limit={count} sampler=ancestral sampler.steps={steps} correction=none "
                "metrics=none"
            )
            yield timed(
                f"GIDD-{size}, {steps} denoising steps",
                action=partial(pipeline.generate, [""] * count),
                options=options,
            )
            texts = [codec.decode(codec.encode(PROSE[97 * i :])[:512]) for i in range(count)]
            given = f"task.path={_file(root, 'draft', texts)}"
            action: Any = partial(
                replace(pipeline, corrector=Corrector(k=2, steps=rounds)).correct, texts
            )
            yield timed(
                f"GIDD-{size}, {rounds} correction steps",
                action=action,
                options=f"{given} correction.steps={rounds} metrics=none",
            )
            options = (
                f"{given} correction=none {ONLY} metrics.gen_ppl=null metrics.similarity=null "
                f"metrics.self_ppl.points={rounds}"
            )
            yield timed(
                f"GIDD-{size}, self-PPL at {rounds} times",
                action=partial(SelfPerplexity(backbone, rounds), texts),
                options=options,
            )


def llada(root: Path) -> Iterator[Row]:
    layers, length, steps = (32, 256, 64) if ON_GPU else (2, 64, 8)
    backbone = load_backbone(checkpoints.llada_checkpoint(root, layers), DEVICE, DTYPE)
    exact = Pipeline(
        backbone, Unmask(length=length, steps=steps, block_length=32), batch_size=max(BATCHES)
    )
    exact.generate(length=8, steps=1)
    for count in BATCHES:
        prompts = [PROSE[97 * i :][: 40 + 3 * i] for i in range(count)]
        options = f"task.path={_file(root, 'prompt', prompts)} correction=none metrics=none"
        options += f" sampler.length={length} sampler.steps={steps} sampler.block_length=32"
        reference: list[int] = []
        for cache in ("none", "prefix", "dual"):
            tokens: list[int] = []

            def decode(
                cache: str = cache, tokens: list[int] = tokens, prompts: list[str] = prompts
            ) -> None:
                tokens[:] = [
                    id_ for r in exact.generate(prompts, cache=cache) for id_ in r.tokens or ()
                ]

            name = f"LLaDA ({layers} layers), {steps} steps, cache={cache}"
            row = _timed(
                name,
                count,
                exact,
                checkpoints.llada_shape(layers),
                decode,
                f"{options} sampler.cache={cache}",
            )
            reference = reference or tokens
            yield row | {
                "same tokens": sum(a == b for a, b in zip(tokens, reference, strict=True))
                / len(tokens)
            }


def families(root: Path) -> Iterator[Row]:
    """The later families, at their real widths. On a CPU, LLaDA2 has the 5 layers that fit."""
    experts = checkpoints.llada2_checkpoint(root, 20 if ON_GPU else 5)
    for folder, length, steps, block in (
        (checkpoints.qwen3_checkpoint(root, "qwen3_mdlm", 28), 64, 8, 32),
        (checkpoints.qwen3_checkpoint(root, "qwen3_bd3lm", 28), 64, 16, 32),
        (checkpoints.qwen3_checkpoint(root, "sdar", 36), 8, 8, 4),
        (experts, 64, 8, 32),
    ):
        shape = {"length": length, "steps": steps, "block_length": block}
        prompts = [PROSE[200 + 97 * i :][: 45 + 7 * i] for i in range(max(BATCHES))]
        pipeline = Pipeline.from_pretrained(
            folder, device=DEVICE, dtype=DTYPE, batch_size=len(prompts)
        )
        pipeline.generate(length=4, steps=1)
        times = [seconds(partial(pipeline.generate, prompts[:n], **shape)) for n in BATCHES]  # type: ignore[arg-type]
        del pipeline  # Two copies would not fit.
        options = f"backbone.path={folder} backbone.dtype={DTYPE} correction=none metrics=none "
        options += " ".join(f"sampler.{name}={value}" for name, value in shape.items())
        for count, python in zip(BATCHES, times, strict=True):
            given = f"task.path={_file(root, 'prompt', prompts[:count])}"
            yield _row(f"{folder.name}, {steps} steps", count, python, None, f"{options} {given}")


def scorers(root: Path) -> Iterator[Row]:
    gen_ppl, similarity = (
        GenerativePerplexity("openai-community/gpt2").to(DEVICE),
        Similarity().to(DEVICE),
    )
    gen_ppl(["Ready."]), similarity(["Ready."], ["Set."])
    for count in (8, 128):
        texts = [PROSE[61 * i :][: 100 + 37 * (i % 20)] for i in range(count)]
        tokens = [len(gen_ppl.scorer.encode(text)) for text in texts]
        flops = sum(replace(GIDD["small"], vocabulary=50257).flops(n, n // 2, n) for n in tokens)
        options = (
            f"task.path={_file(root, 'draft', texts)} correction=none {ONLY} metrics.self_ppl=null"
        )
        options += " metrics.similarity=null metrics.gen_ppl.model=openai-community/gpt2"
        yield _row("gen-PPL, GPT-2", count, seconds(partial(gen_ppl, texts)), flops, options)
        yield {
            "work": "similarity, MiniLM",
            "texts": count,
            "Python, s": seconds(partial(similarity, texts, [t[9:] for t in texts])),
        }
