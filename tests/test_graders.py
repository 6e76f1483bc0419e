import random
import sys
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from support import CASES, PUBLIC_DATA, needs_public_data, read_jsonl

from redraft import RedraftError
from redraft.tasks import Arithmetic, Countdown, Gsm8k, Math, Sudoku, Text
from redraft.tasks.graders import latex
from redraft.tasks.sudoku import solutions


def grade(task, text, **row):
    return task.grade(text, task.parse(row))


@pytest.mark.parametrize(
    ("text", "gold", "right"),
    [
        (r"\boxed{4,750}", "4750", True),
        (r"\boxed{4{,}750}", "It is so.\n#### 4,750", True),
        (r"\boxed{4,750}", "4", False),
        (r"\boxed{\$1,200.00}", "1200", True),
        (r"\boxed{-7}", "#### -7", True),
        (r"\boxed{-\$7}", "-7", True),
        (r"\boxed{7}", "-7", False),
        (r"\boxed{5}, or rather \boxed{6}", "6", True),
        (r"\boxed{5}, or rather \boxed{6}", "5", False),
        (r"\boxed{2+9=11}", "11", True),
        (r"\boxed{2+9}", "2", False),
        (r"\boxed{\frac{4}{5}}", "4", False),
        (r"\boxed{\frac{8}{2}}", "4", True),
        (r"\boxed{-\frac{8}{2}}", "-4", True),
        (r"\boxed{2\frac{1}{2}}", "2.5", True),
        (r"\boxed{45 \text{ stamps}}", "45", True),
        (r"\boxed{45\%}", "45", True),
        ("<answer>After 3 days she has 45 stamps.</answer>", "45", True),
        ("So the shop earns 5 * 9 = $45.\n</reasoning><|eot_id|>", "45", True),
        ("<answer>\n\\boxed{45\n</answer>", "45", True),
        ("That makes 45.\n<answer>\\boxed{...}</answer>", "45", True),
        (r"\boxed{}\boxed{45}\boxed{}", "45", True),
        ("She has 45. <answer>none</answer>", "45", False),
        (r"\boxed{1/0}", "1", False),
        ("", "0", False),
        ("It is 7 or 8.", "8", False),
        ("It is not 7.", "7", False),
        ("The answer is 7, after 3 days.", "7", True),
        (r"\boxed{7} or \boxed{8}", "8", False),
        (r"\boxed{7} (or maybe 8)", "7", False),
        (r"\boxed{x \geq 7}", "7", False),
        (r"\boxed{\text{at least } 7}", "7", False),
        (r"\boxed{x = 7 \text{ or } x = 8}", "8", False),
        (r"\boxed{x = 7, y = 8}", "8", False),
        (r"\boxed{7k}", "7", False),
        (r"\boxed{7 dozen}", "7", False),
        (r"\boxed{\text{negative } 7}", "-7", True),
        (r"\boxed{7^2}", "7", False),
        (r"\boxed{7!}", "7", False),
        (r"\boxed{7x}", "7", False),
        (r"\boxed{\sqrt{7}}", "7", False),
        (r"\boxed{7\pi}", "7", False),
        (r"\boxed{7-8}", "7", False),
        (r"\boxed{7:30}", "7", False),
        (r"\boxed{7 \text{ million}}", "7", False),
        (r"\boxed{7.3 \text{ million}}", "7300000", True),
        (r"\boxed{7.3 \times 10^6}", "7.3e6", True),
        (r"\boxed{7 \text{ cm}^2}", "7", True),
        (r"\boxed{Ann has 2 more than Bo.}", "2", True),
        (r"So $\boxed 7$.", "7", True),
        ("#### 2. Add them\nThat makes 9.", "9", True),
        ("\\boxed{7}<|eot_id|>Again: \\boxed{9}", "7", True),
    ],
)
def test_gsm8k(text, gold, right):
    assert grade(Gsm8k(), text, answer=gold) == right


@pytest.mark.parametrize(
    ("text", "gold", "right"),
    [
        (r"\boxed{2.5}", r"\frac{5}{2}", True),
        (r"\boxed{\frac{2}{6}}", r"\frac13", True),
        (r"\boxed{41200}", "41,200", True),
        (r"\boxed{4! \times 2}", "48", True),
        (r"\boxed{west}", r"\text{west}", True),
        (r"\boxed{stew}", r"\text{west}", False),
        (r"\boxed{B}", r"\text{(B)}", True),
        (r"\boxed{4, 1, 2}", "1, 2, 4", True),
        (r"\boxed{(2, 1)}", "(1, 2)", False),
        (r"\boxed{3i - 1}", "-1 + 3i", True),
        (r"\boxed{\sqrt{2}/2}", r"\frac{\sqrt{2}}{2}", True),
        (r"\boxed{9}", r"9\mbox{ cm}^2", True),
        (r"\boxed{20.00}", r"\$20", True),
        (r"\boxed{[0, 3]}", r"x \in [0,3]", True),
        (r"\boxed{101_3}", "101_{3}", True),
        (r"\boxed{101_4}", "101_{3}", False),
        (r"<answer>The area is $\frac{1}{2}$.</answer>", "0.5", True),
        ("<answer>17</answer>", "17", True),
        ("<answer>\\boxed{17\n</answer>", "17", True),
        (r"\boxed{17}", r"Adding up gives \boxed{17}.", True),
        (r"\boxed{18}", "17", False),
        ("17", "17", True),
        ("We try 17. It may be that 17 works, but then", "17", False),
        ("Adding them up, the final answer is $5$.", "5", True),
        ("The answer is 5 because 2 + 4 is too much.", "5", True),
        ("The answer is $2$ or $5$.", "5", False),
        (r"\boxed{5}, or maybe $6$", "5", False),
        (r"\boxed{\frac{1}{2}} or 0.5", "0.5", True),
        ("<answer>2</answer> or <answer>5</answer>", "5", False),
        (r"$x_1 = \boxed{4}$ and $x_2 = \boxed{-3}$", "-3, 4", True),
        (r"\boxed{4}", r"So $\boxed{-3}$ and $\boxed{4}$.", False),
        (r"First \boxed{3}, so in all \boxed{8}.", "8", True),
        (r"\boxed{3}. No: the final answer is $8$.", "8", True),
        (r"\boxed{0.4}", r"40\%", True),
        (r"\boxed{0.4\%}", r"40\%", False),
        (r"\boxed{10\% + 30\% + x}", "0.4 + x", True),
        (r"\boxed{0.333333}", r"\frac{1}{3}", True),
        (r"\boxed{(2^{-69}, 1, 1)}", "(2^{-70}, 1, 1)", False),
        (r"\boxed{\frac{x}{2^{69}}}", r"\frac{x}{2^{70}}", False),
        (r"\boxed{10^{-7}}", 1e-07, True),
        (r"\boxed{0.1234568}", "0.1234567", False),
        (r"\boxed{0.4}", "12:30", False),
        (r"\boxed{\frac{3}{20}}", "3:20", True),
        (r"\boxed{-1 + 2e}", "2e-1", True),
        (r"\boxed{4:30 \text{ p.m.}}", "4:30", True),
        (r"\boxed{4:30 \text{ a.m.}}", r"4:30\text{ p.m.}", False),
        (r"\boxed{3 \text{ hours } 30 \text{ minutes}}", "3", False),
        (r"\boxed{5 \text{ million}}", "5", False),
        (r"\boxed{5 \text{ million}}", "5000000", True),
        (r"\boxed{5 \text{ or more}}", "5", False),
        (r"\boxed{1 000}", "1000", True),
    ],
)
def test_math(text, gold, right):
    assert grade(Math(), text, answer=gold) == right


def test_an_endless_expression_costs_one_timeout(monkeypatch):
    assert grade(Math(), r"\boxed{1+1}", answer="2")
    with monkeypatch.context() as patch:
        patch.setattr(latex, "SECONDS_PER_ANSWER", 1)
        with pytest.warns(UserWarning, match="no result in 1 seconds"):
            assert not grade(Math(), r"\boxed{9^{9^{9^{9}}}+x}", answer="2")
    assert grade(Math(), r"\boxed{4/2}", answer="2")


@pytest.mark.parametrize(
    ("answer", "right"),
    [
        (r"\boxed{(8 - 2) * 3}", True),
        (r"\boxed{3 \times \left(8 - 2\right) = 18}", True),
        (r"\boxed{18 = 3(8 - 2)}", True),
        (r"\boxed{(8 - 2) * 3 = 19}", False),
        ("<answer>(8 - 2) x 3</answer>", True),
        (r"<answer>\boxed{(8 - 2) * 3>", True),
        ("First try (8 - 2) * 3 = 18, which looks wrong.", False),
        (r"\boxed{(-2 + 8) * 3}", False),
        (r"\boxed{18}", False),
        (r"\boxed{8 + 3 + 2} or \boxed{(8 - 2) * 3}", False),
        (r"\boxed{(8 - 2) * 3} = \boxed{18}", True),
        (r"\boxed{8 + 8 + 2}", False),
        (r"\boxed{8 / (3 - 3)}", False),
        (r"\boxed{__import__('os').getcwd()}", False),
    ],
)
def test_countdown(answer, right):
    assert grade(Countdown(), answer, nums=[2, 3, 8], target=18) == right


def test_countdown_knows_fractions_and_no_other_operators():
    assert grade(Countdown(), r"\boxed{\frac{8}{\frac{2}{3}}}", nums="2,3,8", target="12")
    assert not grade(Countdown(), r"\boxed{2 ** 3 + 8}", nums=[2, 3, 8], target=16)
    assert not grade(Countdown(), r"\boxed{8 // 3 + 2}", nums=[2, 3, 8], target=4)


@pytest.mark.parametrize(
    ("answer", "reward"),
    [
        ("<answer>1234341221434321</answer>", 1),
        ("<answer>2134341212434321</answer>", 1),
        ("<answer>\n1 2 3 4\n3 4 1 2\n2 1 4 3\n4 3 2 1\n</answer>", 1),
        ("It comes to 1234341221434321.", 1),
        ("<answer>1234341244434321</answer>", 0.5),
        ("<answer>1244341221434321</answer>", 0.75),
        ("<answer>12</answer>", 0.5),
        ("No idea.", 0),
        ("<answer>1234341244434321 or 1234341221434321</answer>", 0.5),
    ],
)
def test_sudoku(answer, reward):
    assert grade(Sudoku(), answer, puzzle="0034341200434321", solution="1234341221434321") == reward


def test_sudoku_has_288_grids():
    assert len(solutions("0" * 16)) == 288


def test_arithmetic_reads_the_conclusion():
    assert [
        grade(Arithmetic(), text, answer=7) for text in ("+4 =7 so 7", "+4 =7", "so 7 answer 3")
    ] == [1, 0, 0]


@pytest.mark.parametrize("task", [Arithmetic, Countdown, Sudoku])
def test_generators_keep_their_splits_apart(task):
    def prompts(split, seed):
        return {example.prompt for example in task(limit=1500, seed=seed).examples(split)}

    assert prompts("test", 0) == prompts("test", 0) != prompts("test", 1)
    assert not prompts("test", 0) & (prompts("train", 0) | prompts("train", 1))


def test_no_answer_crashes_or_stalls_a_grader():
    pieces = [
        r"\boxed{",
        "}",
        "{",
        "<answer>",
        "</answer>",
        r"\frac",
        "9",
        "0",
        "-",
        "/",
        "(",
        ")",
        ",",
        ".",
        "=",
        "**",
        "$",
        "\n",
        " ",
        "٣",
        "²",
        "\0",
    ]
    rng = random.Random(0)
    texts = ["".join(rng.choices(pieces, k=rng.randint(0, 25))) for _ in range(1500)]
    texts += [rf"\boxed{{{piece * 50_000}}}" for piece in pieces] + [
        f"<answer>{piece * 50_000}" for piece in pieces
    ]
    rows = {
        Gsm8k(): {"answer": "9"},
        Countdown(): {"nums": [9, 9], "target": 1},
        Sudoku(): {"puzzle": "0034341200434321", "solution": "1234341221434321"},
        Arithmetic(): {"answer": "9"},
    }
    assert all(0 <= task.grade(text, row) <= 1 for task, row in rows.items() for text in texts)
    assert all(Math().grade(text, {"answer": "9"}) in (0, 1) for text in texts[:150])


@needs_public_data
@pytest.mark.parametrize(
    ("task", "name", "total"),
    [(Gsm8k, "gsm8k", 893), (Math, "math500", 182), (Countdown, "countdown", 51)],
)
def test_real_llada_answers(task, name, total):
    task = task(path=PUBLIC_DATA / "llada_answers" / f"{name}.jsonl")
    examples = task.examples()
    assert sum(task.rewards(examples, [example.draft for example in examples])) == total


@needs_public_data
def test_published_test_sets_load():
    assert len(Gsm8k(path=PUBLIC_DATA / "gsm8k_test.jsonl").examples()) == 1319
    assert len(Countdown(path=PUBLIC_DATA / "countdown_test.jsonl").examples()) == 256
    puzzles = Sudoku(path=PUBLIC_DATA / "sudoku_test.csv").examples()
    assert sum(len(solutions(example.fields["puzzle"])) > 1 for example in puzzles) == 124


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        (lambda *_: 2, "is 2, not a number"),
        (lambda *_: 1 / 0, "failed on example 1"),
        (lambda *_: sys.exit(), "failed on example 1: SystemExit"),
        (lambda *_: time.sleep(60), "took over 0.2 seconds on example 1"),
    ],
)
def test_a_faulty_reward_is_named(reward, message):
    Path("rows.txt").write_text("a\n")
    task = Text(path="rows.txt", reward=reward, reward_timeout=0.2)
    with pytest.raises(RedraftError, match=message):
        task.rewards(task.examples(), ["a"])


@pytest.mark.parametrize("reward", [np.True_, np.float32(1), torch.tensor(1.0), Fraction(1)])
def test_a_reward_may_be_any_kind_of_number(reward):
    task = Text(limit=1, reward=lambda *_: reward)
    assert task.rewards(task.examples(), ["a"]) == [1]


@pytest.mark.parametrize("path", sorted((CASES / "graders").iterdir()), ids=lambda path: path.stem)
def test_replies_that_other_graders_get_wrong(path):
    kinds = {"gsm8k": Gsm8k, "math": Math, "countdown": Countdown}
    task = kinds[path.stem.partition("_")[0]](path=path)
    examples = task.examples()
    rewards = task.rewards(examples, [example.draft for example in examples])
    assert rewards == [row["expected"] for row in read_jsonl(path)]


@pytest.mark.parametrize("reply", ['{"fault": "ImportError"}', "", "half a li"])
def test_a_fault_of_math_verify_is_no_score(monkeypatch, reply):
    Path("worker.py").write_text(f"print('ready', flush=True); input(); print({reply!r})")
    monkeypatch.setattr(latex.latex_worker, "__file__", "worker.py")
    monkeypatch.setattr(latex, "_compare", latex._Comparer())
    with pytest.raises(RedraftError, match="math-verify failed to compare '123456'"):
        grade(Math(), r"\boxed{123456}", answer="2")
