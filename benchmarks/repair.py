"""How well roberta-base mends GSM8K questions in which a tenth of the tokens is random.

The questions come from ``gsm8k_test.jsonl`` in the benchmark's folder, or else from the Hub.
"""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.features import Row
from benchmarks.timing import DEVICE
from redraft import Pipeline
from redraft.backbones.codec import Codec
from redraft.decoding.correct import Careful
from redraft.decoding.protection import protected
from redraft.metrics import GenerativePerplexity
from redraft.tasks import Example, Gsm8k

# `correction=careful` was chosen on the last 30 questions of the test set.
QUESTIONS = {"direct": 100, "probe": 30}


def corrupted(codec: Codec, tokens: Sequence[int], rng: random.Random) -> list[int]:
    choices = codec.writable_ids(protected(()))
    return [rng.choice(choices) if rng.random() < 0.1 else id_ for id_ in tokens]


def repair(root: Path) -> Iterator[Row]:
    path = root / "gsm8k_test.jsonl"
    questions = [
        e.fields["question"] for e in Gsm8k(path=path if path.exists() else None).examples()
    ]
    pipeline = Pipeline.from_pretrained("FacebookAI/roberta-base", device=DEVICE, batch_size=8)
    codec, gen_ppl = pipeline.backbone.codec, GenerativePerplexity().to(DEVICE)
    for method, count in QUESTIONS.items():
        rng, corrector = random.Random(0), Careful(method=method, protect=())  # type: ignore[arg-type]
        clean = [codec.encode(question) for question in questions[:count]]
        noisy = [corrupted(codec, tokens, rng) for tokens in clean]
        # The noisy ids go in as they are, so that every position can be held against the clean one.
        examples = [Example(str(index), str(index)) for index in range(count)]
        drafts = [e.record(codec.decode(ids), ids) for e, ids in zip(examples, noisy, strict=True)]
        mended = pipeline.revise(examples, drafts, corrector)[corrector.steps]
        triples = [
            t
            for c, n, m in zip(clean, noisy, mended, strict=True)
            for t in zip(c, n, m.tokens or (), strict=True)
        ]
        untouched = [(c, m) for c, n, m in triples if c == n]
        texts = {
            "clean": questions[:count],
            "noisy": [d.text for d in drafts],
            "mended": [m.text for m in mended],
        }
        yield {
            "work": f"roberta-base, {method}",
            "texts": count,
            **{f"gen-PPL {name}": float(gen_ppl(group)) for name, group in texts.items()},
            "clean tokens changed, %": 100 * sum(c != m for c, m in untouched) / len(untouched),
            "errors restored, %": 100
            * sum(c == m != n for c, n, m in triples)
            / (len(triples) - len(untouched)),
        }
