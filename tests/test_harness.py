"""lm-evaluation-harness, with its own task configs pointed at local files."""

import json
import os
import sys
from pathlib import Path

import lm_eval
import pytest
import torch
import yaml
from lm_eval.api.instance import Instance
from lm_eval.tasks import TaskManager
from support import GOLDEN, ROOT, free_port, shell, write_jsonl

from redraft import Pipeline, RedraftError
from redraft.config import compose
from redraft.decoding.ancestral import Ancestral
from redraft.decoding.remdm import Remdm
from redraft.decoding.unmask import Unmask
from redraft.harness import RedraftLM
from redraft.jobs.harness import for_task
from redraft.plugins import instantiate

TASKS = Path(lm_eval.__file__).with_name("tasks")
# Model-written. The first choice is the right one.
FACTS = """The capital of Italy is|Rome|Madrid|Berlin|Oslo
People sleep in a|bed|spoon|cloud|pencil
Fish live in the|water|desert|oven|attic
The opposite of hot is|cold|tall|green|loud
Cows give us|milk|steel|glass|paper
We see with our|eyes|knees|ears|toes
Bees make|honey|cars|bricks|shoes
The day after Monday is|Tuesday|Sunday|Friday|March
Bread is sold at a|bakery|garage|library|bank
Birds fly with their|wings|teeth|feet|tails
Children learn at|school|sea|dinner|midnight
In winter it often|snows|burns|sings|reads"""


def local_task(name, original, rows, **changes):
    text = (TASKS / original).read_text()
    files = dict.fromkeys(
        ("train", "validation", "test"), str(write_jsonl(Path(f"{name}.jsonl").resolve(), rows))
    )
    local = {"task": name, "dataset_path": "json", "dataset_name": None, "tag": None}
    config = (
        yaml.safe_load(text)
        | local
        | {"dataset_kwargs": {"data_files": files, "cache_dir": "data"}}
        | changes
    )
    Path("tasks").mkdir(exist_ok=True)
    Path(f"tasks/{name}.yaml").write_text(
        yaml.safe_dump({k: x for k, x in config.items() if x is not None})
    )


def choices_task(count):
    rows = []
    for number, (question, *texts) in enumerate(line.split("|") for line in FACTS.splitlines()):
        choices = {"text": texts[-number % 4 :] + texts[: -number % 4], "label": list("ABCD")}
        rows.append({"question": question, "choices": choices, "answerKey": "ABCD"[number % 4]})
    local_task("facts", "arc/arc_easy.yaml", rows[:count], doc_to_text="{{question}}")


def test_roberta_answers_multiple_choice_questions(roberta):
    choices_task(12)
    tasks = TaskManager(include_path="tasks", include_defaults=False)
    model = RedraftLM(Pipeline(roberta), draws=2)
    found = lm_eval.simple_evaluate(model, tasks=["facts"], task_manager=tasks, bootstrap_iters=0)
    assert found["results"]["facts"]["acc,none"] >= 0.75  # Chance is a quarter.


def test_one_rank_and_two_give_the_same_results():
    choices_task(3)
    rows = [
        {"question": f"What is {n} + {n * n}?", "answer": f"#### {n + n * n}"} for n in range(5)
    ]
    # The harness's random few-shot examples depend on the rank.
    local_task(
        "sums", "gsm8k/gsm8k.yaml", rows, num_fewshot=1, fewshot_config={"sampler": "first_n"}
    )
    options = f"pretrained={GOLDEN / 'sdar'},sampler.length=8,sampler.steps=4,"
    options += "sampler.temperature=1,draws=2"
    words = f"-m redraft harness --model_args {options} --tasks tasks/sums.yaml,tasks/facts.yaml "
    words += "--batch_size 2 --apply_chat_template --log_samples"
    launch = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 "
    launch += f"--master-port {free_port()}"
    results = []
    for folder, start in (("one", ""), ("two", launch)):
        shell(
            [sys.executable, *f"{start} {words} --output_path {folder}".split()],
            env=os.environ | {"HF_DATASETS_OFFLINE": "1"},
        )
        lines = (
            line
            for path in Path(folder).rglob("samples_*")
            for line in path.read_text().split("\n")
            if line
        )
        answers = {
            (row["prompt_hash"], row["filter"]): row["filtered_resps"]
            if row["filter"] == "none"
            else row["resps"][0][0]
            for row in map(json.loads, lines)
        }
        (summary,) = Path(folder).rglob("results_*.json")
        results.append((json.loads(summary.read_text())["results"], answers))
    (one, one_answers), (two, two_answers) = results
    assert one == two and one_answers.keys() == two_answers.keys() and len(one_answers) == 13
    for key, answer in one_answers.items():
        if key[1] == "none":
            numbers = [
                [float(choice[0]) for choice in found] for found in (answer, two_answers[key])
            ]
            assert numbers[0] == pytest.approx(numbers[1], rel=1e-4)
        else:
            assert answer == two_answers[key]


def request(kind, *arguments):
    return Instance(kind, {}, arguments, 0, ("task", 0, 1))


def test_requests_get_what_the_pipeline_gives(golden):
    pipeline = Pipeline(golden["llada"], Unmask(steps=4))
    model, (record,) = RedraftLM(pipeline, draws=4), pipeline.generate("Hi", length=12)
    chat = model.apply_chat_template([{"role": "user", "content": "Hi"}])
    stop = record.text[3:5]
    asked = [
        request("generate_until", chat, {"until": until, "max_gen_toks": 12})
        for until in ([], [stop])
    ]
    assert model.generate_until(asked) == [record.text, record.text.partition(stop)[0]]
    ((score, _),) = model.loglikelihood([request("loglikelihood", chat, "Hello")])
    assert [score] == pipeline.log_likelihood("Hi", "Hello", draws=4)
    with pytest.raises(RedraftError, match="'num_beams' is not supported"):
        model.generate_until([request("generate_until", chat, {"num_beams": 2})])


def test_greedy_answers_and_rolling_windows(roberta):
    asked = [
        request("loglikelihood", "The United States of", word) for word in (" America", " Spain")
    ]
    assert [greedy for _, greedy in RedraftLM(Pipeline(roberta)).loglikelihood(asked)] == [
        True,
        False,
    ]
    model = RedraftLM(pretrained=str(GOLDEN / "mdlm"), draws=8)
    short, long = model.loglikelihood_rolling(
        [request("loglikelihood_rolling", "abcde" * n) for n in (10, 60)]
    )
    assert [short] == model.pipeline.log_likelihood("", "abcde" * 10, draws=8)
    assert long / short == pytest.approx(6, rel=0.2)


def test_the_model_takes_our_options(trained):
    options = {"planner.path": str(trained), "correction": "nll", "correction.k": 2, "seed": 3}
    pipeline = RedraftLM(**options, batch_size="auto").pipeline
    assert pipeline.sampler.opener and (pipeline.corrector.k, pipeline.seed) == (2, 3)
    assert RedraftLM(backbone="mini").pipeline.corrector is None
    for wrong, message in (
        ({"task.limit": 2}, "no option"),
        ({"sampler.revise_margin": 2}, "no effect"),
        ({}, "Give either"),
    ):
        with pytest.raises(RedraftError, match=message):
            RedraftLM(**wrong)


@pytest.mark.parametrize(
    "path", sorted((ROOT / "configs/experiment").glob("published_*")), ids=lambda path: path.stem
)
def test_a_published_setting_builds(path):
    config = compose("evaluate", [f"experiment={path.stem}"])
    assert instantiate("sampler", config["sampler"]) and not config["correction"]
    assert ("Adaptive" in config["sampler"]["_target_"]) == ("gidd" in path.stem)
    assert "/" in instantiate("backbone", config["backbone"]).path


def test_a_device_and_a_tasks_temperature_take_effect_or_are_refused(mini):
    with pytest.raises(RedraftError, match="no such GPU"):
        RedraftLM(Pipeline(mini), device="mps")
    assert for_task(Remdm(), {"do_sample": False}).temperature == 0
    assert for_task(Remdm(), {"temperature": 0.4}).temperature == 0.4
    assert for_task(Remdm(temperature=0.7), {"temperature": 0.4}).temperature == 0.7
    with pytest.raises(RedraftError, match="takes neither"):
        for_task(Ancestral(), {"temperature": 0.4})


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_gpu_that_is_asked_for_must_be_there():
    with pytest.raises(RedraftError, match="'cuda:0', and PyTorch finds no such GPU"):
        RedraftLM(backbone="mini", device="cuda:0")
