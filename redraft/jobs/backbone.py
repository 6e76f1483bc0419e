"""``redraft train experiment=backbone``: train a small GIDD model from scratch."""

from redraft.callbacks import ExportBest
from redraft.config import Composed
from redraft.datamodules import CorpusDataModule
from redraft.jobs import inert
from redraft.lightning_modules import BackboneModule
from redraft.plugins import instantiate
from redraft.runs.code import read_sources_afresh
from redraft.runs.identity import identify
from redraft.runs.options import Options
from redraft.runs.run import Work, start
from redraft.runs.training import fit
from redraft.storage import read_json, to_json
from redraft.tasks import Arithmetic, Task
from redraft.tasks.corpus import arithmetic_corpus, text_corpus
from redraft.tasks.example import fingerprint


def _inert(task: Task) -> inert.Inert:
    yield ["backbone", "sampler", "planner"], "a new backbone is trained, and nothing is decoded"
    if task.path is not None:
        yield (
            ["task.train_*", "task.reward*", "task.seed", "task.prefill"],
            "task.path is all that it learns",
        )
    else:
        group = ["task"] * (not isinstance(task, Arithmetic))
        yield (
            [*group, "task.*", "model.vocab_size"],
            "it learns arithmetic unless task.path is given",
        )


def run(config: Composed) -> None:
    """Run the command."""
    read_sources_afresh()
    options, recipe = Options.of(config), instantiate("model", config["model"])
    task = instantiate("task", config["task"])
    inert.refuse(config, _inert(task), inert.of_training(config, "model.steps"))
    if task.path is None:
        corpus, source = arithmetic_corpus(recipe.length), "arithmetic"
        work = Work("float32", "generated arithmetic")
    else:
        examples = task.examples()
        corpus = text_corpus(examples, recipe.length, recipe.vocab_size)
        source, work = fingerprint(examples), Work("float32", f"{len(examples):,} texts given")
    data = CorpusDataModule(corpus, options.batch_size, options.seed)
    settings = identify(
        job=config["job"],
        seed=data.seed,
        batch_size=data.batch_size,
        model=recipe,
        data=source,
        trainer=options.trainer.deciding(training=True),
        _code_=[BackboneModule, ExportBest],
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
