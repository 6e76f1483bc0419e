"""What ``correction=careful`` mends, what it harms, and how fast it is.

The benchmark's folder must hold JFLEG's files under ``jfleg/``, clean sentences in
``sentences_dev.txt`` and ``sentences_test.txt``, ``gsm8k_test.jsonl``, and LLaDA's answers to each
task as ``llada_answers/TASK.jsonl``.
"""

import json
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from benchmarks.features import Row
from benchmarks.timing import DEVICE
from redraft import Pipeline
from redraft.decoding.correct import Corrector
from redraft.editing import Editor, lexicon
from redraft.metrics import Errors, Gleu
from redraft.metrics.references import tokens_of
from redraft.tasks import Countdown, Gsm8k, Math, Sudoku

ROBERTA = "FacebookAI/roberta-base"
MODELS = (ROBERTA, "answerdotai/ModernBERT-base", "google-bert/bert-base-uncased")
_DOUBLED = re.compile(r"\b([A-Za-z]+) \1\b")


def _mender(model: str = ROBERTA, dtype: str = "auto") -> Pipeline:
    return Pipeline.from_pretrained(model, device=DEVICE, dtype=dtype, corrector=Editor())


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8").splitlines()


def _joined(line: str) -> str:
    """One of JFLEG's lines of tokens, as its writer would have typed it."""
    line = re.sub(r" (?=[.,;:!?%)]|n't\b|'(?:s|m|re|ve|ll|d)\b)|(?<=[($]) ", "", line.strip())
    return re.sub(r'" (.*?) "', r'"\1"', line)


def _respelt(draft: str, text: str) -> set[tuple[int, str]]:
    """The words in no list that ``text`` spells otherwise: their places, and what they become."""
    old, new = tokens_of(draft), tokens_of(text)
    changes = (change for change in Levenshtein.editops(old, new) if change.tag == "replace")
    pairs = ((change.src_pos, new[change.dest_pos].lower()) for change in changes)
    return {
        (at, word)
        for at, word in pairs
        if lexicon.is_misspelt(old[at]) and Levenshtein.distance(old[at].lower(), word) <= 3
    }


def _learners(pipeline: Pipeline, root: Path, split: str, stride: int = 1) -> Row:
    drafts, *versions = (
        list(map(_joined, _lines(root / f"jfleg/{split}.{name}")[::stride]))
        for name in ("src", "ref0", "ref1", "ref2", "ref3")
    )
    references, start = list(zip(*versions, strict=True)), time.perf_counter()
    texts = [record.text for record in pipeline.correct(drafts)]
    seconds = time.perf_counter() - start
    (root / f"jfleg-{split}.out").write_text("".join(" ".join(tokens_of(t)) + "\n" for t in texts))
    # A misspelling counts where three of the four references agree on its word.
    misspellings = []
    for draft, text, own in zip(drafts, texts, references, strict=True):
        votes = Counter(change for reference in own for change in _respelt(draft, reference))
        misspellings += [change in _respelt(draft, text) for change, n in votes.items() if n >= 3]
    return {
        "sentences": len(drafts),
        "GLEU unchanged": float(Gleu()(drafts, drafts, references)),
        "GLEU": float(Gleu()(texts, drafts, references)),
        "misspellings": len(misspellings),
        "respelt": sum(misspellings),
        "words a second": len(" ".join(drafts).split()) / seconds,
    }


def _clean(pipeline: Pipeline, root: Path, split: str, stride: int = 1) -> Row:
    drafts, start = _lines(root / f"sentences_{split}.txt")[::stride], time.perf_counter()
    changed = sum(record.text != record.draft for record in pipeline.correct(drafts))
    speed = len(" ".join(drafts).split()) / (time.perf_counter() - start)
    return {"sentences": len(drafts), "changed": changed, "words a second": speed}


def repair(root: Path) -> Iterator[Row]:
    yield {"work": "clean sentences", **_clean(_mender(), root, "test")}
    yield {"work": "JFLEG", **_learners(_mender(), root, "test")}


def repair_models(root: Path) -> Iterator[Row]:
    for model in MODELS:
        yield {"work": f"{model}, clean", **_clean(_mender(model), root, "dev", 2)}
        yield {"work": f"{model}, JFLEG", **_learners(_mender(model), root, "dev", 6)}


def repair_int8(root: Path) -> Iterator[Row]:
    for dtype in ("float32", "int8"):
        yield {"work": f"JFLEG dev, {dtype}", **_learners(_mender(dtype=dtype), root, "dev")}


def repair_answers(root: Path) -> Iterator[Row]:
    """100 answers with a doubled word, and 100 without."""
    tasks = {"countdown": Countdown, "gsm8k": Gsm8k, "math500": Math, "sudoku": Sudoku}
    answers = []
    for name, kind in tasks.items():
        task = kind(path=root / f"llada_answers/{name}.jsonl")
        answers += [(task, example) for example in task.examples()]
    doubled = [pair for pair in answers if _DOUBLED.search(pair[1].draft or "")]
    others = [pair for pair in answers if not _DOUBLED.search(pair[1].draft or "")]
    # The other doubled ones were looked at while the editor was made.
    most = [pair for number, pair in enumerate(doubled) if number % 8 != 1]
    seen = {id(pair) for pair in random.Random(0).sample(most, 100)}
    chosen = [pair for pair in most if id(pair) not in seen][:100]
    chosen += random.Random(1).sample(others, 100)
    records = _mender().run([example for _, example in chosen])

    def changed(pattern: str) -> int:
        return sum(re.findall(pattern, r.draft) != re.findall(pattern, r.text) for r in records)

    graded = [task.graded([e], [r])[0] for (task, e), r in zip(chosen, records, strict=True)]
    (root / "answers.out").write_text("".join(json.dumps(r.to_row()) + "\n" for r in graded))
    yield {
        "work": "LLaDA's answers",
        "doubled words": sum(len(_DOUBLED.findall(record.draft)) for record in records),
        "left": sum(len(_DOUBLED.findall(record.text)) for record in records),
        "answers with other line breaks": changed(r"\s*\n\s*"),
        "with other numbers": changed(r"\S*\d\S*"),
        "with another grade": sum(record.reward != record.draft_reward for record in graded),
    }


def repair_noise(root: Path) -> Iterator[Row]:
    """100 GSM8K questions in which a tenth of the tokens is random."""
    examples, pipeline = Gsm8k(path=root / "gsm8k_test.jsonl", limit=100).examples(), _mender()
    clean, codec, rng = (
        [e.fields["question"] for e in examples],
        pipeline.backbone.codec,
        random.Random(0),
    )
    noisy = [
        codec.decode([rng.choice(codec.writable_ids) if rng.random() < 0.1 else i for i in ids])
        for ids in map(codec.encode, clean)
    ]
    correctors = {
        "nll, greedy": Corrector(steps=32, k=2, temperature=0.0, min_gain=2.0),
        "careful, with nothing protected": Editor(protect=()),
    }
    for name, corrector in correctors.items():
        texts = [record.text for record in replace(pipeline, corrector=corrector).correct(noisy)]
        yield {"work": name, **{k: int(n) for k, n in Errors()(texts, noisy, clean).items()}}


def repair_scale(root: Path) -> Iterator[Row]:
    """One document of clean sentences, in paragraphs of five."""
    pipeline, rng = _mender(), random.Random(0)
    sentences = _lines(root / "sentences_dev.txt") + _lines(root / "sentences_test.txt")
    pipeline.correct(sentences[0])  # To load the word lists.
    for count in (11, 110, 1120):
        text = "\n\n".join(" ".join(rng.sample(sentences, 5)) for _ in range(count))
        words, start, read = len(text.split()), time.perf_counter(), list[int]()
        with pipeline.backbone.network.register_forward_pre_hook(
            lambda _, inputs, read=read: read.append(inputs[0].numel())
        ):
            pipeline.correct(text)
        yield {
            "work": f"{words:,} words",
            "words a second": words / (time.perf_counter() - start),
            "tokens read a word": sum(read) / words,
        }
