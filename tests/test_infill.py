"""Gaps in given text, and Sudoku with its givens in the window."""

from dataclasses import replace
from itertools import islice

import pytest
from support import ROBERTA, run, samples, values, write_jsonl

from redraft import Pipeline, RedraftError
from redraft.decoding.ancestral import Ancestral
from redraft.decoding.correct import Corrector
from redraft.decoding.unmask import Unmask
from redraft.tasks import SudokuGrid
from redraft.tasks.sudoku_grid import solutions

TEXTS = [["A [MASK] é ", 3, " b", 2], [5, "long given text"], ["x", 1, "y"], ["ab", 2, "c", 3, "."]]


def test_roberta_fills_a_gap_with_or_without_a_space_before_it(roberta):
    texts = [[f"The capital of France is{space}", 1, "."] for space in ("", " ")]
    assert {r.text for r in Pipeline(roberta).infill(texts)} == {"The capital of France is Paris."}


@pytest.mark.parametrize("name", ["gidd", "llada", "dream"])
@pytest.mark.parametrize(
    "sampler", [Unmask(steps=3, block_length=2, revise="remask"), Ancestral(steps=3)]
)
def test_only_gaps_are_written_and_no_batch_matters(golden, name, sampler):
    backbone, codec = golden[name], golden[name].codec
    pipeline = Pipeline(backbone, sampler, Corrector(steps=2, k=9, temperature=5))
    records = pipeline.infill(TEXTS)
    assert records == replace(pipeline, batch_size=1).infill(TEXTS)
    for pieces, record in zip(TEXTS, records, strict=True):
        assert all(piece in record.text for piece in pieces if isinstance(piece, str))
        assert not codec.special_ids & set(record.tokens)
    assert records[2].tokens[::2] == codec.encode("xy") and records[2].revealed_at[::2] == [-1, -1]


@pytest.mark.parametrize("pieces", [["no gap"], ["a", 0], ["a", 1.5], ["a", True], ["a", 10**9]])
def test_a_wrong_gap_is_refused(mini, pieces):
    with pytest.raises(RedraftError, match="texts and at least one gap"):
        Pipeline(mini).infill([pieces])


def test_a_suffix_follows_a_gap_of_the_samplers_length():
    write_jsonl("a.jsonl", [{"prompt": "The capital of France is", "suffix": ", on the Seine."}])
    options = f"backbone.path={ROBERTA} task=text task.path=a.jsonl correction=none metrics=none"
    assert (
        samples(run("evaluate", f"{options} sampler.length=1"))[0]["text"]
        == " Paris, on the Seine."
    )
    with pytest.raises(RedraftError, match="takes no end token"):
        run("evaluate", f"{options} sampler.eos_anneal=2")


@pytest.mark.parametrize("size", [6, 9])
def test_generated_sudoku_has_one_solution_and_no_test_grid_is_trained_on(size):
    task, grids = SudokuGrid(size=size, limit=20), {}
    for split in ("train", "test"):
        rows = [example.fields for example in task.examples(split)]
        assert all(len(list(islice(solutions([*map(int, r["puzzle"])]), 2))) == 1 for r in rows)
        grids[split] = [task.reply(row) for row in rows]
    assert not set(grids["train"]) & set(grids["test"])
    right, row = grids["test"][0], rows[0]
    blank = row["puzzle"].index("0")
    wrong = f"{right[:blank]}{int(right[blank]) % size + 1}{right[blank + 1 :]}"
    assert [task.grade(text, row) for text in (right, wrong, grids["test"][1], right[1:])] == [
        1,
        0,
        0,
        0,
    ]


def test_the_bundled_sudoku_model_solves_most_puzzles():
    options = "backbone=mini_sudoku task.limit=20 sampler.steps=45 correction=none metrics=none"
    assert values(run("evaluate", options))["final/accuracy"] > 0.6
    with pytest.raises(RedraftError, match=r"For infilling, use planner=default"):
        run("train", "backbone=mini_sudoku task.limit=4 planner=opening run_dir=other")


@pytest.mark.parametrize("task", ["sudoku_grid", "sudoku", "countdown", "gsm8k"])
def test_a_backbone_trains_on_any_task(task):
    rows = [{"question": f"{n} and 1?", "answer": n + 1} for n in range(9)]
    data = f"task={task} task.limit=9" + f" task.path={write_jsonl('a.jsonl', rows)}" * (
        task == "gsm8k"
    )
    folder = run("train", f"experiment=backbone {data} model.steps=2 model.layers=1 batch_size=2")
    used = (
        f"backbone.path={folder}/backbone sampler.steps=2 correction=none metrics=none run_dir=used"
    )
    assert (
        len(
            samples(
                run(
                    "evaluate", f"{data} {used} task.split={'test' if task == 'gsm8k' else 'train'}"
                )
            )
        )
        > 0
    )


def test_a_backbone_learns_a_file_of_prompts_and_answers():
    write_jsonl(
        "a.jsonl",
        [{"prompt": "cat?", "answer": "It purrs."}, {"prompt": "dog?", "answer": "Woof"}] * 15,
    )
    options = "experiment=backbone task.path=a.jsonl model.width=32 model.layers=1 model.steps=150"
    folder = run("train", f"{options} batch_size=16")
    records = Pipeline.from_pretrained(folder / "backbone").generate(["cat?", "dog?"])
    assert [record.text for record in records] == ["It purrs.", "Woof"]
