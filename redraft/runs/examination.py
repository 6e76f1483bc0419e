"""Test a trained planner beside every untrained method, at the same forward passes."""

from collections.abc import Sequence
from dataclasses import replace

from redraft.decoding.infill import longest_gap
from redraft.lightning_modules.trials import AnswerModule
from redraft.metrics.intervals import mean_of
from redraft.planning.baselines import heuristics
from redraft.planning.opening_planner import OpeningPlanner
from redraft.planning.planner import Planner
from redraft.runs.folder import RunFolder
from redraft.runs.rollouts import compare_openings
from redraft.runs.stage import Stage
from redraft.runs.workbench import Workbench
from redraft.studies.base import Findings
from redraft.studies.results import Estimates
from redraft.tasks import Example


def _at_budget(
    bench: Workbench, planner: Planner, examples: Sequence[Example], folder: RunFolder, steps: int
) -> tuple[str, Estimates]:
    """The best untrained method's name, and the estimates. It is the best in hindsight."""
    backbone, own = bench.pipeline.backbone, bench.sampler.resolved(bench.pipeline.backbone)
    methods = heuristics(
        bench.sampler,
        longest_gap(examples, own.shape[0]),
        backbone.noise,
        any(e.infill for e in examples),
    )
    own_name = next(
        (name for name, m in methods.items() if m.resolved(backbone) == own), "your sampler"
    )
    methods |= {own_name: own, "planner": planner.applied_to(bench.sampler)}
    items = [(example, steps) for example in examples]
    rewards, _ = bench.trial(f"testing at {steps}", methods, items, folder.scores(f"test-{steps}"))
    planned = mean_of(rewards.pop("planner"))
    name = max(rewards, key=lambda name: rewards[name].mean())
    plain, best = mean_of(rewards[own_name]), mean_of(rewards[name])
    found = {"confidence": plain, "planner": planned, "best_heuristic": best}
    return name, found | {"planner_gain": planned - plain, "planner_lead": planned - best}


def examine(
    bench: Workbench, planner: Planner, examples: Sequence[Example], folder: RunFolder
) -> tuple[Estimates, Findings]:
    """The ``test/`` metrics at the sampler's steps, and a table over the smaller budgets too."""
    pipeline, findings, estimates = bench.pipeline, Findings(), {}
    steps = bench.sampler.resolved(pipeline.backbone).shape[1]
    if isinstance(planner, OpeningPlanner):
        compare_openings(bench, planner, examples, folder.samples)
        arms = bench.ranks.on_first(lambda: [row["arms"] for row in folder.samples])
        estimates = {arm: mean_of([row[arm] for row in arms]) for arm in arms[0]}
        findings.tables["Openings"] = [
            {"opening": arm, "reward": x} for arm, x in estimates.items()
        ]
    else:
        planned = replace(pipeline, sampler=planner.applied_to(bench.sampler))
        keys, sizes = [e.id for e in examples], [e.size for e in examples]
        stage = Stage("testing", folder.samples, keys, examples, sizes, pipeline.sequences_at_once)
        stage.run(bench.ranks, lambda: AnswerModule(planned, bench.reward))
    table = findings.tables[
        f"{'Accuracy' if bench.task.is_graded else 'Fluency'} on the test set"
    ] = []
    for budget in sorted({steps, *(n for n in planner.training.get("budgets", ()) if n < steps)}):
        name, found = _at_budget(bench, planner, examples, folder, budget)
        row = {
            "forwards": budget,
            "planner": found["planner"],
            "best untrained": found["best_heuristic"],
        }
        table.append(row | {"which is": name, "lead": found["planner_lead"]})
    findings.notes.append(f"Training took {planner.training['forwards']:,} forward passes.")
    return {f"test/{name}": x for name, x in (found | estimates).items()}, findings
