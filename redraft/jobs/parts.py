"""Build the objects that a config names, and describe them for the manifest."""

import gc
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import torch

from redraft.backbones import Backbone, Checkpoint, hub
from redraft.config import Composed
from redraft.decoding.correction import Correction
from redraft.decoding.sampler import Sampler
from redraft.decoding.unmask import Unmask
from redraft.editing import Editor
from redraft.errors import RedraftError
from redraft.hashing import digest, digest_all
from redraft.jobs import inert
from redraft.lightning_modules.decoding import DecodingModule
from redraft.metrics import SelfPerplexity
from redraft.pipeline import Pipeline
from redraft.planning.opening_planner import OpeningPlanner
from redraft.planning.planner import Planner, planner_folder
from redraft.planning.recipe import Learning, Recipe
from redraft.plugins import instantiate
from redraft.runs.code import read_sources_afresh
from redraft.runs.decoding import regrade
from redraft.runs.identity import identify
from redraft.runs.migration import EXAMPLES
from redraft.runs.options import Options
from redraft.runs.run import Run, Work
from redraft.runs.scoring import Scorer, refuse_clashes, score
from redraft.runs.training import planner_code
from redraft.runs.workbench import labeller
from redraft.studies.results import Results
from redraft.tasks import Example, Task
from redraft.tasks.example import fingerprint


def _free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


class Parts:
    """Everything that can be checked before a model loads is checked here."""

    def __init__(self, config: Composed, checkpoint: Checkpoint | None = None) -> None:
        read_sources_afresh()
        self.config, self.options = config, Options.of(config)
        self.task: Task = instantiate("task", config["task"])
        self.checkpoint: Checkpoint = checkpoint or instantiate("backbone", config["backbone"])
        self.sampler: Sampler = instantiate("sampler", config["sampler"])
        node = config.get("correction")
        self.corrector: Correction | None = instantiate("correction", node) if node else None
        if isinstance(self.corrector, Editor) and self.task.paragraphs is None:
            self.task = replace(self.task, paragraphs=True)
        node = config["planner"]
        self.recipe: Learning | None = instantiate("planner", node) if "_target_" in node else None
        self._backbone: Backbone | None = None
        self._left_out = 0
        self.scored: Sequence[Example] = ()
        if config.get("needs_file") and self.task.path is None:
            raise RedraftError("Give the text to work on with task.path=FILE.")

    def examples(self) -> list[Example]:
        """The examples to score: the task's, less any that the planner was trained on."""
        every = self.task.examples()
        seen = set(self.planner.training.get("problems", ())) if self.planner else set()
        unseen = [e for e in every if e.problem not in seen or self.task.split == "train"]
        if not unseen:
            raise RedraftError(
                "The planner was trained on all of these prompts. Score it on others, or train it "
                f"with the same task.split={self.task.split or 'test'}, which sets them aside."
            )
        self._left_out, self.sampler = len(every) - len(unseen), self.sampler.suited_to(unseen)
        inert.refuse(self.config, inert.of_examples(unseen))
        self.scored = unseen
        return unseen

    def train_and_test(self) -> tuple[list[Example], list[Example]]:
        """The examples to fit a planner to, and those to score."""
        training, testing = self.task.train_and_test()
        self.sampler = self.sampler.suited_to(training + testing)
        inert.refuse(self.config, inert.of_examples(training + testing))
        self.scored = testing
        return training, testing

    def refuse_inert(self, trains: bool, *more: inert.Inert, varied: Collection[str] = ()) -> None:
        """Refuse the typed options that do nothing here. A study sets the ``varied`` ones."""
        found = [
            inert.of_task(self.task, trains),
            inert.of_sampler(self.sampler, self.checkpoint, varied),
        ]
        found += (
            [inert.of_corrector(self.corrector, self.checkpoint, varied)] if self.corrector else []
        )
        found += [inert.of_planner(self.planner)]
        training = inert.of_training(self.config, "planner.epochs" if trains else None)
        inert.refuse(self.config, *more, training, *found)

    def about(self, examples: Sequence[Example], manifest: dict[str, Any]) -> Work:
        """What the job's first line says."""
        given = sum(example.draft is not None for example in examples)
        counts = f"{len(examples) - given:,} to generate, {given:,} given as drafts"
        if self._left_out:
            counts += f", {self._left_out:,} left out since the planner was trained on them"
        dtype = "dtype" in manifest and self.checkpoint.dtype_name(self.options.trainer.device_type)
        return Work(dtype or "no backbone", counts)

    def rehearse(self, run: Run) -> None:
        """Try each scorer's model, unless no decoding is left that its failure would waste."""

        def try_each() -> None:
            for scorer in () if run.folder.samples.path.exists() else self.scorers:
                scorer.build(None).to(run.ranks.device).rehearse()
            _free_memory()

        run.ranks.on_first(try_each)

    @cached_property
    def planner(self) -> Planner | None:
        """The trained planner in ``planner.path``."""
        if (path := self.config["planner"]["path"]) is None:
            return None
        if not isinstance(self.sampler, Unmask):
            raise RedraftError("A planner chooses positions to reveal, so it needs sampler=unmask.")
        planner = Planner.load(path)
        planner.check(self.checkpoint.fingerprint, self.sampler.length)
        if isinstance(planner, OpeningPlanner) and isinstance(self.recipe, Recipe):
            return planner.with_candidates(self.recipe.candidates)
        return planner

    @property
    def planned(self) -> Sampler:
        """The sampler, with the trained planner in it if there is one."""
        return self.planner.applied_to(cast(Unmask, self.sampler)) if self.planner else self.sampler

    @cached_property
    def scorers(self) -> list[Scorer]:
        """The metrics. Their models and servers are found on first use of this."""
        given = [digest(e.id, e.references) for e in self.scored if e.references]
        references = digest_all(given) if given else ""
        where = (
            self.checkpoint,
            self.options.trainer.device_type,
            self.options.cache_dir,
            references,
        )
        nodes = (self.config.get("metrics") or {}).items()
        scorers = [Scorer(name, node, *where) for name, node in nodes if node not in (None, False)]
        if not references:
            idle = [scorer.option for scorer in scorers if scorer.cls.needs_references]
            inert.refuse(self.config, iter([(idle, "no draft has a 'reference'")]))
            scorers = [scorer for scorer in scorers if not scorer.cls.needs_references]
        refuse_clashes(scorers)
        return scorers

    @property
    def batch_size(self) -> int:
        """The sequences in a forward pass of the backbone."""
        return self.options.batch_size or self.checkpoint.batch_size

    def backbone(self, device: torch.device) -> Backbone:
        """The backbone, which is loaded once, when a stage first needs it."""
        self._backbone = self._backbone or self.checkpoint.load(device)
        return self._backbone

    def pipeline(self, device: torch.device) -> Pipeline:
        """The backbone with the sampler, the trained planner if there is one, and the corrector."""
        return Pipeline(
            self.backbone(device), self.planned, self.corrector, self.options.seed, self.batch_size
        )

    def manifest(
        self,
        examples: Sequence[Example],
        training: Sequence[Example] | None = None,
        decodes: bool = True,
        **more: Any,
    ) -> dict[str, Any]:
        """The manifest of a run on ``examples``, which may first fit a planner to ``training``."""
        task, checkpoint, trainer = self.task, self.checkpoint, self.options.trainer
        if training is None and str(trainer.more.get("precision")).endswith(("16-true", "64-true")):
            raise RedraftError("trainer.precision casts no frozen model. Use backbone.dtype.")
        # References, and the further columns that a user's reward reads, belong to the grader.
        shown = (
            replace(e, fields={name: e.fields[name] for name in task.required}, references=None)
            for e in examples
        )
        data: dict[str, Any] = {EXAMPLES: fingerprint(shown)}
        planner: Any = {"path": None}
        if training is not None and self.recipe:
            data |= {"training examples": fingerprint(training), "tested on": fingerprint(examples)}
            data["reward"], planner = labeller(task, self.recipe), self.recipe
            more["_code_"] = [*more.get("_code_", ()), *planner_code(self.recipe)]
        elif self.planner:
            files = hub.fingerprint(planner_folder(self.config["planner"]["path"]))
            size = self.planner.pool.size if isinstance(self.planner, OpeningPlanner) else None
            planner = {"path": files, "candidates": size, "_code_": [type(self.planner)]}
        settings = {"job": self.config["job"], "seed": self.options.seed, "task": data, **more}
        if decodes:
            settings |= {"sampler": self.sampler, "planner": planner, "correction": self.corrector}
            settings["backbone"] = checkpoint.on(trainer.device_type)
            settings["trainer"] = trainer.deciding(training=training is not None)
            settings["_code_"] = [*more.get("_code_", ()), DecodingModule]
        manifest = {
            "settings": identify(**settings),
            "grader": identify(reward=task.grader, rows=fingerprint(examples)),
            "scorers": {scorer.name: scorer.manifest for scorer in self.scorers},
            "examples": len(examples),
            "problems": digest_all(e.id + e.problem for e in examples)
            if all(e.problem for e in examples)
            else None,
            "partial_credit": task.gives_partial_credit,
        }
        if decodes or any(scorer.cls.needs_backbone for scorer in self.scorers):
            self_ppl = [s.name for s in self.scorers if issubclass(s.cls, SelfPerplexity)]
            revision = hub.revision(checkpoint.source)
            manifest["backbone"] = {"path": checkpoint.path, "revision": revision}
            manifest["dtype"] = checkpoint.precision(trainer.device_type)
            manifest["approximate"] = ["self_ppl", *self_ppl] * (checkpoint.family == "masked_lm")
        return manifest

    def measure(
        self, run: Run, examples: Sequence[Example], manifest: dict[str, Any]
    ) -> Results | None:
        """Grade and score the stored records. The first rank gets the results."""
        regrade(run, self.task, examples, manifest["grader"])
        if own := [scorer for scorer in self.scorers if scorer.cls.needs_backbone]:
            score(run, own, lambda: self.backbone(run.ranks.device), self.batch_size)
        if others := [scorer for scorer in self.scorers if scorer not in own]:
            self._backbone = None  # Its memory is for the next model.
            _free_memory()
            score(
                run, others, lambda: self.backbone(run.ranks.device), self.options.batch_size or 64
            )
        classes = {scorer.name: scorer.cls for scorer in self.scorers}
        return run.folder.results(classes) if run.ranks.rank == 0 else None
