"""``redraft train experiment=backbone``: train a small GIDD model from scratch."""

import time
from dataclasses import replace

import torch

from redraft.callbacks import ExportBest
from redraft.config import Composed
from redraft.datamodules import CorpusDataModule
from redraft.datamodules.corpus import STEPS_PER_EPOCH, NoisyBatch
from redraft.jobs import inert
from redraft.lightning_modules import BackboneModule
from redraft.plugins import instantiate
from redraft.report.cost import Cost, show_cost
from redraft.runs.code import read_sources_afresh
from redraft.runs.fitting import fit
from redraft.runs.identity import identify
from redraft.runs.options import Options
from redraft.runs.run import Work, start
from redraft.storage import read_json, to_json
from redraft.tasks import Arithmetic, Task, Text
from redraft.tasks.corpus import (
    DEFAULT_LENGTH,
    BackboneRecipe,
    Corpus,
    answer_corpus,
    arithmetic_corpus,
    text_corpus,
)
from redraft.tasks.example import fingerprint


def _is_arithmetic(task: Task) -> bool:
    return task.path is None and isinstance(task, Arithmetic | Text)


def _inert(task: Task) -> inert.Inert:
    yield ["backbone", "sampler", "planner"], "a new backbone is trained, and nothing is decoded"
    yield ["task.train_path", "task.reward*"], "it learns task.path or the task's own problems"
    if _is_arithmetic(task):
        group = ["task"] * isinstance(task, Text)
        yield [*group, "task.*", "model.vocab_size"], "with no task.path it learns arithmetic"
    elif task.path:
        yield ["task.seed", "task.train_limit"], "it learns the rows of task.path"
    yield ["task.limit"] * bool(task.train_limit and not task.path), "task.train_limit is given"
    yield ["model.vocab_size"] * bool(task.alphabet), "the task has one token a character"


def _corpus(task: Task, recipe: BackboneRecipe) -> tuple[Corpus, str, str]:
    """What to learn, its identity, and what to call it."""
    if _is_arithmetic(task):
        return (
            arithmetic_corpus(recipe.length or DEFAULT_LENGTH),
            "arithmetic",
            "generated arithmetic",
        )
    split = task.split or (None if task.path else "train")
    examples = task.examples(split)
    if isinstance(task, Text) and all(example.draft is None for example in examples):
        examples = replace(task, columns={"draft": "answer", **task.columns}).examples(split)
    if any(example.prompt or example.infill for example in examples):
        corpus = answer_corpus(task, examples, recipe)
    else:
        corpus = text_corpus(examples, recipe.length or DEFAULT_LENGTH, recipe.vocab_size)
    return corpus, fingerprint(examples), f"{len(examples):,} examples given"


def _plan(options: Options, data: CorpusDataModule, recipe: BackboneRecipe) -> None:
    device, steps = torch.device(options.trainer.device_type), options.trainer.more.get("max_steps")
    module = BackboneModule.for_data(data, recipe).to(device)
    for step in range(2):  # The first warms up.
        began = time.perf_counter()
        loss = module.loss(NoisyBatch(*(part.to(device) for part in data.batch(step, False))))
        loss.backward()
        loss.item()
    seconds = (time.perf_counter() - began) / data.batch_size
    # The weights, and in each of two checkpoints the weights with their optimizer's state.
    size = 7 * sum(weight.nbytes for weight in module.parameters())
    epochs = options.trainer.more.get("max_epochs")
    steps = steps or (epochs * STEPS_PER_EPOCH if epochs else recipe.steps)
    cost = Cost("training, with its backward passes", steps * data.batch_size, size)
    show_cost([cost], seconds, device, options.trainer.wanted_ranks)


def run(config: Composed) -> None:
    """Run the command."""
    read_sources_afresh()
    options, recipe = Options.of(config), instantiate("model", config["model"])
    task = instantiate("task", config["task"])
    inert.refuse(config, _inert(task), inert.of_training(config, "model.steps"))
    corpus, source, about = _corpus(task, recipe)
    recipe, work = replace(recipe, length=corpus.length), Work("float32", about)
    data = CorpusDataModule(corpus, options.batch_size, options.seed)
    if config.only_plans:
        return _plan(options, data, recipe)
    settings = identify(
        job=config["job"],
        seed=data.seed,
        batch_size=data.batch_size,
        model=recipe,
        data=source,
        trainer=options.trainer.deciding(training=True),
        _code_=[BackboneModule, ExportBest, *[type(task)] * task.is_graded],
    )
    with start(options, {"settings": settings}, config, work) as run:
        folder = run.folder.path / "backbone"
        if not run.ranks.on_first(folder.exists):
            module, export = BackboneModule.for_data(data, recipe), ExportBest(folder, "val/elbo")
            limits = {"max_steps": recipe.steps, "gradient_clip_val": 1.0}
            fit(run.ranks, module, data, export, logger=run.tracker.logger or False, **limits)
        if run.ranks.rank == 0:
            if notes := read_json(folder / "config.json").get("redraft_training"):
                value = {"value": notes["validation_elbo"], "low": None, "high": None}
                run.folder.write("metrics.json", to_json({"val/elbo": value}))
            if (elbo := run.folder.metrics["val/elbo"]["value"]) is not None:
                print(f"Validation ELBO: {elbo:.3f} nats a token")
            print(f"Use it with: backbone.path={folder}")
