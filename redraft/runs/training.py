"""Fit a module, resumably, and train and test a planner from the command line or from Python."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lightning import LightningDataModule, LightningModule
from lightning.pytorch.callbacks import ModelCheckpoint

from redraft.callbacks.checkpoint import SUFFIX, SafetensorsCheckpoints
from redraft.callbacks.export import ExportBest
from redraft.datamodules.rollouts import RolloutsDataModule
from redraft.lightning_modules.planner import PlannerModule
from redraft.lightning_modules.rollouts import PlannerTestModule
from redraft.pipeline import Pipeline
from redraft.planning.planner import Planner
from redraft.planning.recipe import Recipe
from redraft.planning.store import TrainingSet
from redraft.runs import slurm
from redraft.runs.code import read_sources_afresh
from redraft.runs.journal import Journal
from redraft.runs.options import TrainerOptions
from redraft.runs.ranks import Ranks
from redraft.runs.rollouts import Collector
from redraft.runs.stage import Stage
from redraft.tasks import Example, Task

# What turns rollouts into a planner, and tests it.
PLANNER_CODE = [PlannerModule, PlannerTestModule, ExportBest, Pipeline]


def fit(
    ranks: Ranks,
    module: LightningModule,
    data: LightningDataModule,
    export: ExportBest,
    **options: Any,
) -> None:
    """Train until ``export`` has its folder, from the last epoch's checkpoint beside it."""
    folder = export.folder.parent
    saver = ModelCheckpoint(
        folder, "checkpoint", save_on_train_epoch_end=True, enable_version_counter=False
    )
    saver.FILE_EXTENSION = export.FILE_EXTENSION = SUFFIX
    options |= {"plugins": [SafetensorsCheckpoints()], "enable_checkpointing": True}
    trainer = ranks.trainer("training", [export, saver], **options)
    last = folder / f"checkpoint{SUFFIX}"
    trainer.fit(module, datamodule=data, ckpt_path=last if ranks.on_first(last.exists) else None)
    for path in (last, Path(export.format_checkpoint_name({}))):
        ranks.on_first(partial(path.unlink, missing_ok=True))


def fit_planner(
    collector: Collector, examples: Sequence[Example], folder: Path, logger: Any = False
) -> Planner:
    """The planner in ``folder / "planner"``, which is trained first unless it is there."""
    ranks, recipe, exported = collector.ranks, collector.recipe, folder / "planner"
    if not ranks.on_first(exported.exists):
        rollouts = collector.collect(examples)
        if all(entry.labels.min() == entry.labels.max() for entry in rollouts.entries):
            ranks.say("warning: no reward depends on the opening, so there is nothing to learn.")
        data = RolloutsDataModule(rollouts, recipe, collector.pipeline.seed)
        export = ExportBest(exported, monitor="val/accuracy", mode="max")
        options = {"logger": logger, "max_epochs": recipe.epochs, "log_every_n_steps": 10}
        fit(ranks, PlannerModule.for_data(data), data, export, **options)
    return Planner.load(exported)


def compare_openings(
    collector: Collector, planner: Planner, examples: Sequence[Example], journal: Journal
) -> None:
    """Store the planner's answers, each with the rewards of all four arms."""
    pipeline, keys, sizes = collector.pipeline, [e.id for e in examples], [e.size for e in examples]
    batch_size = max(1, pipeline.sequences_at_once // 4)  # Each prompt has several arms.
    stage = Stage("testing", journal, keys, examples, sizes, batch_size)
    stage.run(collector.ranks, lambda: PlannerTestModule(pipeline, planner, collector.reward))


@contextmanager
def _launched(pipeline: Pipeline, trainer: dict[str, Any]) -> Iterator[tuple[Ranks, Pipeline]]:
    read_sources_afresh()
    device = pipeline.backbone.device
    hardware = {"accelerator": device.type, "devices": [device.index] if device.index else 1}
    with slurm.restored():
        ranks = Ranks(TrainerOptions.of(hardware | {"num_nodes": 1} | trainer))
        yield ranks, replace(pipeline, backbone=pipeline.backbone.to(ranks.device))


def collect_rollouts(
    pipeline: Pipeline,
    task: Task,
    cache_dir: str | Path,
    recipe: Recipe | None = None,
    **trainer: Any,
) -> TrainingSet:
    """The first half of ``train_planner``, for a ``RolloutsDataModule`` in your own Trainer."""
    examples, cache = task.train_and_test()[0], Path(cache_dir).expanduser()
    with _launched(pipeline.suited_to(examples), trainer) as (ranks, pipeline):
        return Collector(ranks, pipeline, task, recipe or Recipe(), cache).collect(examples)


def train_planner(
    pipeline: Pipeline,
    task: Task,
    recipe: Recipe | None = None,
    *,
    cache_dir: str | Path | None = None,
    **trainer: Any,
) -> Planner:
    """Train a planner for the pipeline's backbone and sampler, on the task's training prompts.

    Args:
        recipe: by default, that of ``planner=default``.
        cache_dir: where rollouts are kept and reused, as by the commands. By default none are.
        trainer: options of Lightning's Trainer, such as ``devices``, ``max_epochs`` or ``logger``.

    Example:
        >>> from redraft.tasks import Arithmetic
        >>> pipeline = Pipeline.from_pretrained("mini")
        >>> planner = train_planner(pipeline, Arithmetic(limit=20), max_epochs=1)
        >>> planner.save("my_planner")
        >>> planned = Pipeline.from_pretrained("mini", planner="my_planner")
    """
    logger, examples = trainer.pop("logger", False), task.train_and_test()[0]
    with ExitStack() as held:
        ranks, pipeline = held.enter_context(_launched(pipeline.suited_to(examples), trainer))
        if cache := Path(cache_dir).expanduser() if cache_dir else None:
            cache.mkdir(parents=True, exist_ok=True)  # The work goes there too: all nodes see it.
        folder = Path(ranks.on_first(lambda: held.enter_context(TemporaryDirectory(dir=cache))))
        collector = Collector(ranks, pipeline, task, recipe or Recipe(), cache or folder)
        planner = fit_planner(collector, examples, folder, logger)
        ranks.fabric.barrier()
    return planner
