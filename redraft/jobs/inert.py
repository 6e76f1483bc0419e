"""The one rule for options: each that a user types takes effect, or is refused.

A job lists what is inert under its settings, as names or groups with the reason.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from redraft.backbones import Checkpoint
from redraft.config import Composed
from redraft.decoding.correct import Corrector
from redraft.decoding.correction import Correction
from redraft.decoding.sampler import Sampler
from redraft.errors import RedraftError
from redraft.planning.planner import Planner
from redraft.tasks import Example, Task
from redraft.tasks.files.rows import is_plain_text

# Names, each of which covers the options under it, and why they do nothing. "!name" is spared.
Inert = Iterator[tuple[Collection[str], str]]

_FOR_PREDICTION = (
    "accelerator benchmark callbacks detect_anomaly deterministic devices enable_progress_bar "
    "inference_mode num_nodes plugins precision profiler strategy"
)


def _leaves(typed: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """The typed names, but for those that only switch something off."""
    for name, value in typed.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{name}.")
        elif value not in (None, "none"):
            yield prefix + name


def _covers(patterns: Collection[str], name: str) -> bool:
    def matches(pattern: str) -> bool:
        return fnmatchcase(name, pattern) or name.startswith(f"{pattern}.")

    spared = any(matches(pattern[1:]) for pattern in patterns if pattern.startswith("!"))
    return not spared and any(map(matches, patterns))


def refuse(config: Composed, *inert: Inert) -> None:
    """Raise if the user typed anything that is ``inert``."""
    typed = list(_leaves(config.typed))
    for patterns, reason in (pair for pairs in inert for pair in pairs):
        for name in (name for name in typed if _covers(patterns, name)):
            raise RedraftError(f"{name} would have no effect, since {reason}. Leave it out.")


def of_task(task: Task, trains: bool) -> Inert:
    """Of the ``task`` group, in a job that ``trains`` a planner or not."""
    reads_training = trains or task.split in ("train", "validation")
    if not reads_training:
        yield (
            ["task.train_path"] * (task.split is None and not task.fewshot),
            "nothing here reads training prompts",
        )
    if not trains and task.split != "train":
        yield ["task.train_limit"], "nothing here reads training prompts"
    if task.train_path and task.split in ("train", "validation"):
        yield ["task.path"], f"task.split={task.split} comes from task.train_path"
    if (
        task.path
        or (task.train_path and task.split)
        or not (task.default_sizes and task.has_grader)
    ):
        yield ["task.seed"], "no problem is generated"
    if not any(map(is_plain_text, filter(None, (task.path, task.train_path)))):
        yield ["task.paragraphs"], "no .txt or .md file is read"
    if task.reward is None:
        yield ["task.reward_timeout"], "there is no task.reward"
    if trains and task.is_graded:
        yield ["planner.fluency_model"], "the task's reward gives the labels"


def of_training(config: Composed, length: str | None) -> Inert:
    """``length`` is the option that says how long the job trains, or None if it does not."""
    if length is None:
        spared = [f"!trainer.{name}" for name in _FOR_PREDICTION.split()]
        yield ["trainer.*", *spared], "nothing is trained"
        if config["planner"].get("path"):
            yield (
                ["planner.*", "!planner.path", "!planner.candidates"],
                "the planner is trained already",
            )
        else:
            yield ["planner"], "no planner is trained or given"
    elif config["trainer"].keys() & {"max_epochs", "max_steps"}:
        yield [length], "the trainer's own limit replaces it"


def of_sampler(sampler: Sampler, checkpoint: Checkpoint, varied: Collection[str] = ()) -> Inert:
    """Of the ``sampler`` group, where a study sets the ``varied`` options."""
    order = getattr(sampler, "order", None)
    if (
        order in ("random", "left_to_right")
        and not getattr(sampler, "threshold", None)
        and "sampler.order" not in varied
    ):
        yield ["sampler.eos_anneal"], f"sampler.order={order} ranks by no logit"
    if getattr(sampler, "temperature", None) == 0 and "sampler.temperature" not in varied:
        yield ["sampler.top_p"], "decoding is greedy without a sampler.temperature"
    revises = getattr(sampler, "revise", "none") != "none" and "sampler.revise" not in varied
    if revises and not checkpoint.has_blocks:
        yield ["sampler.stop_early"], "sampler.revise may change a text until the last step"
    if getattr(sampler, "revise", None) == "none" and "sampler.revise" not in varied:
        yield ["sampler.revise_margin", "sampler.revise_threshold"], "sampler.revise is none"
    elif getattr(sampler, "revise_threshold", None) is not None:
        yield ["sampler.revise_margin"], "sampler.revise_threshold stands in for it"
    elif hasattr(sampler, "revise") and checkpoint.only_masks:
        yield ["sampler.revise_margin"], "a mask-only backbone has no opinion on a visible token"


def of_planner(planner: Planner | None) -> Inert:
    """Of the ``planner`` group, with a trained one."""
    if planner and planner.kind != "opening":
        yield ["planner.candidates"], "this planner chooses at every step, from no pool"


def of_examples(examples: Sequence[Example]) -> Inert:
    """What the rows decide themselves."""
    if all(example.draft is not None for example in examples):
        yield ["sampler", "planner"], "every row has a draft, and none is generated"
    elif not any(example.prompt or example.prefill for example in examples):
        yield ["sampler.guidance"], "there is no prompt to guide by"
    if all(example.infill for example in examples):
        yield ["sampler.eos_anneal", "sampler.stop_early"], "a gap in a text takes no end token"
        if not any(None in (example.infill or ()) for example in examples):
            yield ["sampler.length"], "the rows give the lengths of their gaps"


def of_corrector(
    corrector: Correction, checkpoint: Checkpoint, varied: Collection[str] = ()
) -> Inert:
    """The same for the ``correction`` group."""
    selector = corrector.selector if isinstance(corrector, Corrector) else None
    if isinstance(selector, str) and "correction.selector" not in varied:
        unread = "k" if selector == "nll_dynamic" else "alpha"
        yield [f"correction.{unread}"], f"the selector {selector} does not read it"
    if corrector.suited_to(checkpoint).method != "probe" and "correction.method" not in varied:
        yield ["correction.groups", "correction.error_rate"], "the backbone is not probed"
