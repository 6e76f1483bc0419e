"""Train a planner of either kind, for the command line or from Python."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from redraft.callbacks.export import ExportBest
from redraft.lightning_modules.planner import PlannerModule
from redraft.lightning_modules.rollouts import PlannerTestModule
from redraft.lightning_modules.trials import TrialModule
from redraft.pipeline import Pipeline
from redraft.planning.planner import Planner
from redraft.planning.recipe import Learning, Recipe, StepRecipe
from redraft.planning.step_planner import StepPlanner
from redraft.planning.store import TrainingSet
from redraft.runs import slurm
from redraft.runs.code import read_sources_afresh
from redraft.runs.options import TrainerOptions
from redraft.runs.ranks import Ranks
from redraft.runs.rollouts import collect, fit_opening
from redraft.runs.rounds import Rounds
from redraft.runs.workbench import Workbench
from redraft.tasks import Example, Task


def planner_code(recipe: Learning) -> list[type]:
    """What makes and tests a recipe's planner, for ``identify``."""
    own = [PlannerModule, PlannerTestModule] if isinstance(recipe, Recipe) else [Rounds]
    return [*own, TrialModule, ExportBest, Pipeline]


def fit_planner(
    bench: Workbench, examples: Sequence[Example], folder: Path, logger: Any = False
) -> Planner:
    """The planner in ``folder / "planner"``, which is trained first unless it is there."""
    exported, recipe = folder / "planner", bench.recipe
    if not bench.ranks.on_first(exported.exists):
        if isinstance(recipe, Recipe):
            fit_opening(bench, recipe, examples, exported, logger)
        else:
            Rounds(bench, cast(StepRecipe, recipe), folder / "rounds", logger).train(
                examples, exported
            )
    planner = Planner.load(exported)
    if isinstance(planner, StepPlanner) and planner.network is None:
        bench.ranks.say(
            "No round did as well on the validation prompts as the untrained order "
            f"'{planner.training['base']}', so that order is exported in the planner's place."
        )
    return planner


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
    """An opening planner's rollouts, for a ``RolloutsDataModule`` in your own Trainer."""
    recipe = recipe or Recipe()
    examples, cache = task.train_and_test()[0], Path(cache_dir).expanduser()
    with _launched(pipeline.suited_to(examples), trainer) as (ranks, pipeline):
        return collect(Workbench(ranks, pipeline, task, recipe, cache), recipe, examples)


def train_planner(
    pipeline: Pipeline,
    task: Task,
    recipe: Learning | None = None,
    *,
    cache_dir: str | Path | None = None,
    **trainer: Any,
) -> Planner:
    """Train a planner for the pipeline's backbone and sampler, on the task's training prompts.

    Args:
        recipe: by default ``StepRecipe()``, which is ``planner=default``. ``Recipe()`` is
            ``planner=opening``.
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
        bench = Workbench(ranks, pipeline, task, recipe or StepRecipe(), cache or folder)
        planner = fit_planner(bench, examples, folder, logger)
        ranks.fabric.barrier()
    return planner
