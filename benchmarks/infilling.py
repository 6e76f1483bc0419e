"""How well roberta-base refills two gaps of six tokens in real sentences, in three forward passes.

The sentences are the lines of ``sentences_dev.txt`` and ``sentences_test.txt`` in the benchmark's
folder. Planners learn from the first, with labels from distilgpt2. GPT-2 scores the second.
"""

import csv
import json
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import mean

import yaml

from benchmarks.features import Row
from benchmarks.timing import DEVICE, command
from redraft import Pipeline, train_planner
from redraft.backbones.codec import Codec
from redraft.decoding.unmask import Unmask
from redraft.planning.recipe import StepRecipe
from redraft.tasks import Text

GAP, STEPS, LENGTHS = 6, 3, range(18, 41)
RECIPE = StepRecipe(budgets=[STEPS], rounds=5, prompts=128, fluency_model="distilbert/distilgpt2")
# There are few sentences to learn from, so each gets its gaps in several places.
TRAINING_DRAWS = 3
METHODS = {
    "confidence": {},
    "entropy": {"sampler.order": "entropy"},
    "left to right": {"sampler.order": "left_to_right"},
    "random": {"sampler.order": "random"},
    "spaced": {"sampler.order": "spaced"},
    "spaced, revised": {"sampler.order": "spaced", "sampler.revise": "replace"},
}


def write_gaps(codec: Codec, source: Path, path: Path, draws: int = 1) -> dict[str, dict[int, int]]:
    """Write the sentences with gaps. Returns each one's removed ids, by their positions."""
    rng, rows, removed = random.Random(0), [], {}
    for number, line in enumerate(source.read_text("utf-8").splitlines() * draws):
        if len(ids := codec.encode(line)) in LENGTHS:
            first = rng.randint(1, len(ids) - 2 * GAP - 3)
            second = rng.randint(first + GAP + 2, len(ids) - GAP - 1)
            parts = ids[:first], ids[first + GAP : second], ids[second + GAP :]
            texts = list(map(codec.decode, parts))
            if tuple(map(codec.encode, texts)) == parts and not any(t.endswith(" ") for t in texts):
                rows.append({"id": number, "infill": [texts[0], GAP, texts[1], GAP, texts[2]]})
                gaps = [*range(first, first + GAP), *range(second, second + GAP)]
                removed[str(number)] = {at: ids[at] for at in gaps}
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return removed


def infilling(root: Path) -> Iterator[Row]:
    dev, test, folder = root / "gaps_dev.jsonl", root / "gaps_test.jsonl", root / "infilling"
    pipeline = Pipeline.from_pretrained(
        "FacebookAI/roberta-base", device=DEVICE, sampler=Unmask(steps=STEPS)
    )
    write_gaps(pipeline.backbone.codec, root / "sentences_dev.txt", dev, TRAINING_DRAWS)
    removed = write_gaps(pipeline.backbone.codec, root / "sentences_test.txt", test)
    planners = [root / f"infilling-planner-{seed}" for seed in range(3)]
    for seed, path in enumerate(planners):
        if not path.exists():
            task = Text(path=test, train_path=dev)
            train_planner(
                replace(pipeline, seed=seed), task, RECIPE, cache_dir=root / "cache"
            ).save(path)
    methods = METHODS | {"planner": {"planner.path": list(map(str, planners))}}
    (root / "infilling.yaml").write_text(yaml.safe_dump(methods, sort_keys=False))
    command(
        f"study study=frontier study.path={root}/infilling.yaml study.budgets=[{STEPS}] "
        f"backbone=roberta task=text task.path={test} run_dir={folder} logger=none metrics=text "
        "metrics.gen_ppl.model=openai-community/gpt2 metrics.similarity=null metrics.self_ppl=null "
        "metrics.self_accuracy=null"
    )
    restored, doubled = (defaultdict[str, list[bool]](list) for _ in range(2))
    for row in map(json.loads, (folder / "samples.jsonl").read_bytes().splitlines()):
        method, tokens = row["setting"].partition(" budget=")[0], row["tokens"]
        restored[method] += [tokens[at] == id_ for at, id_ in removed[row["id"]].items()]
        doubled[method].append(any(a == b for a, b in pairwise(tokens)))
    with (folder / "results.csv").open() as file:
        for row in csv.DictReader(file):
            method = row["method"]
            yield {
                "work": method,
                "texts": len(removed),
                **{name: float(row[f"final/{name}"]) for name in ("gen_ppl", "repetition")},
                "texts with a doubled token": mean(doubled[method]),
                "tokens restored": mean(restored[method]),
            }
