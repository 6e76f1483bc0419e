"""``redraft train experiment=backbone``: train a small GIDD model from scratch."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from redraft.backbones import gidd
from redraft.backbones.base import Defaults
from redraft.backbones.dit import Dit, DitConfig
from redraft.callbacks.export import ExportBest
from redraft.config import Config, instantiate
from redraft.datamodules.corpus import CorpusDataModule
from redraft.errors import RedraftError
from redraft.jobs.job import start
from redraft.jobs.parts import fingerprint
from redraft.lightning_modules.backbone import BackboneModule
from redraft.noise import Noise
from redraft.settings import checked, settings
from redraft.tasks.corpus import arithmetic_corpus, text_corpus

# The miniature's own step budget is tight, to leave the planner and correction something to do.
ARITHMETIC_DEFAULTS = Defaults(length=24, steps=5, eos_anneal=3.0)


@settings
class Model:
    """The options under ``model``. ``vocab_size`` applies to a text file alone."""

    width: PositiveInt
    layers: PositiveInt
    heads: PositiveInt
    length: PositiveInt
    vocab_size: Annotated[int, Field(ge=258)]
    p_uniform: Annotated[float, Field(ge=0, lt=1)]
    steps: PositiveInt
    lr: PositiveFloat
    weight_decay: NonNegativeFloat

    def __post_init__(self) -> None:
        if self.width % (2 * self.heads):
            raise ValueError(
                f"width ({self.width}) must be a multiple of twice the heads ({self.heads})"
            )


def run(config: Config) -> None:
    with checked("model"):
        model = Model(**config["model"])
    task = instantiate("task", config["task"])
    if task.path is None:
        corpus, data = arithmetic_corpus(model.length), "arithmetic"
        defaults = replace(ARITHMETIC_DEFAULTS, length=model.length)
    else:
        examples = task.examples()
        corpus = text_corpus(examples, model.length, model.vocab_size)
        data, defaults = fingerprint(examples), Defaults(model.length, model.length)
    identity = {name: config[name] for name in ("job", "seed", "batch_size", "model")}
    with start(config, {"settings": identity | {"data": data}}) as job:
        folder, seed, batch_size = (
            job.folder.path / "backbone",
            job.options.seed,
            job.options.batch_size or 64,
        )
        if batch_size < job.ranks.count:
            raise RedraftError(
                f"batch_size is shared by the {job.ranks.count} ranks, and cannot be less."
            )
        torch.manual_seed(seed)
        shape = DitConfig(
            vocab_size=len(corpus.codec.tokenizer),
            max_seq_len=corpus.longest_prompt + corpus.length,
            hidden_size=model.width,
            num_hidden_layers=model.layers,
            num_attention_heads=model.heads,
            timestep_cond_dim=max(model.width // 4, 1),
            p_uniform=model.p_uniform,
        )
        noise = Noise(shape.vocab_size, corpus.codec.mask_id, shape.p_uniform)
        module = BackboneModule(Dit(shape), noise, model.lr, model.weight_decay)

        def save(temporary: Path, elbo: float) -> None:
            gidd.save(temporary, module.network, corpus.codec, defaults)
            job.folder.write_metrics({"val/elbo": {"value": elbo, "low": None, "high": None}})

        export = ExportBest(folder, save, "val/elbo", sign=-1)
        if not job.ranks.on_first(folder.exists):
            job.ranks.fit(
                module,
                CorpusDataModule(corpus, batch_size, seed),
                export,
                job.folder.path,
                logger=job.tracker.logger or False,
                max_steps=model.steps,
                reload_dataloaders_every_n_epochs=1,
                gradient_clip_val=1.0,
            )
        if job.ranks.rank == 0:
            elbo = job.folder.metrics["val/elbo"]["value"]
            print(f"Validation ELBO: {elbo:.3f} nats a token\nUse it with: backbone.path={folder}")
