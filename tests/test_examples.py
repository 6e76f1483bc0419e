"""Templates, column names, chats and splits."""

import json

import pytest
from support import GOLDEN, run, samples, values, write_jsonl

from redraft import Pipeline, RedraftError
from redraft.config import compose
from redraft.tasks import Arithmetic, Gsm8k, Math, Text

ROW = {"question": "{answer} ${x}", "answer": 42, "a": "A", "first name": "Bo"}
CHAT = [
    {"role": "system", "content": "Be brief <|eot_id|>"},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "2+2?"},
]


def examples(rows, task=Gsm8k, **options):
    return task(path=write_jsonl("a.jsonl", rows), **options).examples()


@pytest.mark.parametrize(
    ("template", "prompt"),
    [
        (r"Q: {Question} \boxed{}", r"Q: {answer} ${x} \boxed{}"),
        (r"{a} \boxed{answer} \boxed{{answer}}", r"A \boxed{answer} \boxed{answer}"),
        (r"\frac{a}{a} \sqrt[3]{a} x^{a} x_{a} {a}{a}", r"\frac{a}{a} \sqrt[3]{a} x^{a} x_{a} AA"),
        (r'Q\n{a}, { first name }: {"b": 1} {{b}}', r'Q\nA, Bo: {"b": 1} {b}'),
        (r"\sqrt{ {a} }", r"\sqrt{ A }"),
    ],
)
def test_a_template_fills_slots_and_leaves_latex(template, prompt):
    assert examples([ROW], prompt=template)[0].prompt == prompt


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{question} is {Answer}", "would show the model the right answer"),
        ("{question} {solution}", "would show the model the right answer"),
        ("{a} Q{qestion}", "needs the column 'qestion'"),
        ("{a}{qestion}", "needs the column 'qestion'"),
        ("{a} {{ question }}", "Write {question}"),
        (r"\boxed{question}", "has no {column} slot"),
    ],
)
def test_a_template_that_leaks_or_loses_a_column_is_refused(template, message):
    with pytest.raises(RedraftError, match=message):
        examples([ROW], prompt=template)


def test_a_typed_prompt_keeps_its_quotes():
    text = '"{question}", she said, "now"'
    assert compose("evaluate", [f"task.prompt={text}"])["task"]["prompt"] == text


def test_columns_can_be_renamed_and_hidden(capsys):
    row = {"Sum": "3 +4 *2 -7 +5 *3 -1 ?", "gold": 5, "model output": "so 1", "draft": "so 5"}
    names = "task.columns.question=Sum task.columns.answer=gold"
    options = f"task.path={write_jsonl('a.jsonl', [row])} {names} correction=none metrics=none"
    folder = run("evaluate", f"{options} 'task.columns.draft=model output'")
    assert values(folder)["final/accuracy"] == 0
    first, _, _, header, *_ = capsys.readouterr().out.splitlines()
    assert first == "Evaluating on cpu, no backbone, 1 rank: 0 to generate, 1 given as drafts."
    assert header.split() == ["metric", "value"]
    run("evaluate", f"{options} task.columns.draft=null run_dir=new")
    assert capsys.readouterr().out.startswith("Evaluating on cpu, float32, 1 rank: 1 to generate")
    for wrong, message in {"id=key": "no column 'key'", "darft=gold": "columns.draft?"}.items():
        with pytest.raises(RedraftError, match=message):
            run("evaluate", f"{options} task.columns.{wrong}")


def test_math_takes_question_for_problem():
    asked = [examples([{name: "1+1?", "answer": 2}], Math) for name in ("problem", "question")]
    assert asked[0] == asked[1]


@pytest.mark.parametrize("column", ["question", "messages"])
def test_the_last_turn_of_a_chat_goes_into_the_template(column):
    plain = examples([{"question": "2+2?", "answer": 4}])
    assert examples([{column: CHAT[-1:], "answer": 4}]) == plain
    for chat in (CHAT, repr(CHAT)):
        (example,) = examples([{column: chat, "answer": 4}])
        assert example.messages == [*CHAT[:-1], {"role": "user", "content": plain[0].prompt}]


def test_a_chat_goes_through_the_chat_template(golden):
    codec, clean = golden["llada"].codec, [CHAT[0] | {"content": "Be brief"}, *CHAT[1:]]
    expected = codec.tokenizer.apply_chat_template(clean, add_generation_prompt=True)["input_ids"]
    assert codec.prompt(clean) == expected
    assert codec.prompt(CHAT).count(261) == expected.count(261) == 4
    with open("chat.json", "w") as file:
        json.dump(CHAT, file)
    options = f"backbone.path={GOLDEN}/llada sampler.length=8 correction=none metrics=none"
    (row,) = samples(run("evaluate", f"task=text task.path=chat.json {options}"))
    (record,) = Pipeline(golden["llada"]).generate(CHAT, length=8)
    (transcript,) = Pipeline(golden["llada"]).generate(record.prompt, length=8)
    assert row["messages"] == CHAT and row["tokens"] == record.tokens != transcript.tokens


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        (CHAT, "needs a backbone with a chat template"),
        (CHAT[:-1], "should end with the user's"),
        ([7], "expected text or a list of turns"),
    ],
)
def test_a_prompt_that_cannot_be_rendered_is_refused(mini, prompts, message):
    with pytest.raises(RedraftError, match=message):
        Pipeline(mini).generate(prompts)


def asked(task, split):
    return {example.prompt for example in task.examples(split)}


def test_validation_never_holds_a_test_problem():
    rows = [{"question": f"q{i % 50}", "answer": 1} for i in range(150)]
    lone = Gsm8k(path=write_jsonl("a.jsonl", rows))
    train, validation, test = (asked(lone, split) for split in ("train", "validation", "test"))
    assert (len(train), len(validation), len(test), len(asked(lone, None))) == (40, 8, 10, 50)
    assert validation < train and not train & test
    pair = Gsm8k(
        path=write_jsonl("b.jsonl", rows[:5]), train_path=write_jsonl("a.jsonl", rows[5:50])
    )
    assert len(asked(pair, "validation")) == 9 and asked(pair, "validation") < asked(pair, "train")
    assert not asked(Arithmetic(), "validation") & asked(Arithmetic(), "test")
    tuning, held_out = Gsm8k(path="a.jsonl", split="validation").train_and_test()
    assert (len(tuning), len(held_out)) == (28, 8)


def test_a_planners_training_prompts_are_left_out_of_its_score(capsys):
    write_jsonl("a.jsonl", [example.fields for example in Arithmetic(limit=20).examples()])
    trained = run("train", "task.path=a.jsonl planner.epochs=1")
    options = f"task.path=a.jsonl planner=default planner.path={trained} metrics=none run_dir=used"
    used = run("evaluate", f"{options} 'task.prompt= {{question}}'")
    assert [row["id"] for row in samples(used)] == [row["id"] for row in samples(trained)]
    assert "4 to generate, 0 given as drafts, 16 left out" in capsys.readouterr().out
    with pytest.raises(RedraftError, match="trained on all of these prompts"):
        run("evaluate", f"{options} task.split=validation")


def test_unconditional_samples_differ_and_follow_the_seed(golden):
    options = f"backbone.path={GOLDEN}/gidd task=text sampler.steps=2 correction=none metrics=none"
    assert len({row["text"] for row in samples(run("evaluate", options))}) == len(Text().examples())
    one, again, other = (Pipeline(golden["gidd"]).generate(seed=s, steps=2) for s in (1, 1, 2))
    assert one == again != other
