"""Every option that a user types takes effect, or is refused by name."""

import re
import shlex
import sys
from dataclasses import is_dataclass
from functools import reduce
from pathlib import Path

import pytest
from support import GOLDEN, GPT2, ROOT, run, shell, write_jsonl, write_module

from redraft import RedraftError
from redraft.config import compose
from redraft.jobs import inert
from redraft.plugins import instantiate, locate
from redraft.runs.folder import RunFolder
from redraft.tasks import Arithmetic

# A value other than its default, and than any that a study sets, for each option.
TYPED = {
    "backbone": "dtype=float32 chat=false",
    "task": "limit=5 train_limit=6 seed=3 prefill=+4 reward_timeout=9 paragraphs=false "
    "size=6 'prompt= {question}'",
    "sampler": "steps=3 length=12 order=margin schedule=progressive block_length=7 "
    "temperature=0.3 eos_anneal=2 revise_margin=2 eta=0.1 guidance=0.5 top_p=0.8 "
    "tokens_per_step=2 remask_threshold=0.5 stop_early=false",
    "correction": "selector=confidence steps=3 k=3 temperature=0.2 alpha=0.5 min_gain=0.1 "
    "protect=[layout] keep=[so] apply=false caution=1 "
    "method=direct groups=2 error_rate=0.2",
    "planner": "pool.kind=random pool.size=3 give_up_after=2 candidates=3 lr=0.002 "
    "weight_decay=0.2 batch_size=9 epochs=1 centre=false validation_share=0.3 "
    f"fluency_model={GPT2} architecture.width=8 architecture.position_size=3 "
    "architecture.layers=1 architecture.heads=2 architecture.feed_forward=7 "
    "architecture.dropout=0.2 architecture.normalize=false rounds=1 prompts=3 trajectories=3 "
    "budgets=[3] validation_prompts=2",
    "metrics": "self_ppl.points=1 self_ppl.eps=0.3",
    "model": "width=8 layers=1 heads=2 length=22 vocab_size=300 p_uniform=0.2 steps=2 lr=0.002 "
    "weight_decay=0.2",
    "study": "quality=self_ppl similarity_floor=0.1 'blocks=[{correction.k: [1]}]' budgets=[4] "
    "shares=[0.5] pool_sizes=[2] eos_anneal=2.5 block_length=5 repeats=2 draws=2 random_at=[0.5] "
    "anchors=[0.4] baseline=b targets=[0.3]",
}
BARE = "correction=none metrics=none"
# Each job, with the options that decide what else it reads.
JOBS = [
    ("evaluate", ""),
    ("evaluate", "task.path=rows.jsonl task.train_path=rows.jsonl task.columns.id=question"),
    ("evaluate", "task.path=drafts.jsonl correction.selector=nll_dynamic correction.method=probe"),
    ("evaluate", "task.path=drafts.jsonl correction=none metrics=none backbone.path=gidd"),
    ("evaluate", "task.split=validation task.train_path=rows.jsonl task.reward=mine.noisy"),
    ("evaluate", "task.prompt_file=prompt.txt task.prompt=null sampler.order=random"),
    ("evaluate", "planner=default planner.path=PLANNER backbone.chat=null sampler.length=24"),
    ("evaluate", "sampler=ancestral backbone.path=llada backbone.revision=a backbone.base=b"),
    (
        "evaluate",
        "backbone.path=llada sampler.order=null sampler.cache=dual sampler.threshold=0.9 "
        "sampler.guidance=null",
    ),
    ("train", "sampler.revise=replace task.reward=mine.noisy"),
    ("train", "planner=opening task=text task.prompt=null"),
    ("evaluate", "sampler=remdm"),
    ("evaluate", "sampler=adaptive " + BARE),
    ("evaluate", "task.fewshot=1 backbone.path=sdar " + BARE),
    ("evaluate", "sampler=wino backbone.path=qwen3_mdlm backbone.attention=full " + BARE),
    (
        "evaluate",
        "sampler.revise=replace sampler.revise_threshold=0.5 sampler.revise_steps=1 " + BARE,
    ),
    ("evaluate", "correction=careful task=text task.path=notes.txt task.prompt=null"),
    ("evaluate", "backbone=mini_sudoku task.prompt=null task.prefill=null sampler.schedule=single"),
    ("train", "experiment=backbone backbone.path=gidd"),
    ("train", "experiment=backbone task.path=drafts.jsonl task.train_path=rows.jsonl"),
    ("study", "study=grid"),
    ("study", "study=grid study.path=grid.yaml"),
    ("study", "study=allocation"),
    ("study", "study=main_table"),
    ("study", "study=diagnostics"),
    ("study", "study=frontier study.path=methods.yaml"),
]
# They read every field, to copy, check or describe it.
PLUMBING = re.compile(
    r"runs/identity|config\.py|jobs/inert|:(__post_init__|resolved|identity|sets|manifest)\b"
)


def leaves(options, prefix=""):
    for name, value in options.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, f"{prefix}{name}.")
        elif prefix and name != "_target_" and not prefix.startswith(("trainer", "logger")):
            yield prefix + name


@pytest.fixture
def reads(monkeypatch):
    """Each settings field that Redraft's own work has read, with its class and its value."""
    seen = set()

    def spy(self, name):
        value, caller = object.__getattribute__(self, name), sys._getframe(1).f_code
        if caller.co_filename.startswith(str(ROOT)) and "site-packages" not in caller.co_filename:
            place = f"{caller.co_filename}:{caller.co_qualname.split('.<')[0].split('.')[-1]}"
            if name in type(self).__dataclass_fields__ and not PLUMBING.search(place):
                seen.add((type(self), name, repr(value)))
        return value

    for job in ("evaluate", "planner", "backbone", "study"):
        locate("", f"redraft.jobs.{job}.run")
    for job, options in JOBS:
        compose(job, [word for word in options.split() if "." not in word.partition("=")[0]])
    for module in [m for name, m in sys.modules.items() if name.startswith("redraft.")]:
        for cls in vars(module).values():
            if isinstance(cls, type) and is_dataclass(cls) and hasattr(cls, "__pydantic_fields__"):
                monkeypatch.setattr(cls, "__getattribute__", spy, raising=False)
    return seen


def unread(job, options, reads):
    """Type all the options, less each that is refused. Returns those that did nothing, and all."""
    chosen = dict(word.split("=", 1) for word in options.split())
    groups = [f"{name}={value}" for name, value in chosen.items() if "." not in name]
    names = set(leaves(compose(job, groups)))
    values = (f"{group}.{word}" for group, words in TYPED.items() for word in shlex.split(words))
    typed = {k: v for k, v in (word.split("=", 1) for word in values) if k in names} | chosen
    typed = {name: value for name, value in typed.items() if value != "null"}
    folder = f"run{len(list(Path().iterdir()))}"
    while True:
        reads.clear()
        words = [f"{name}={value}" for name, value in typed.items()]
        try:
            run(job, f"{shlex.join(words)} run_dir={folder} cache_dir={folder}-cache")
            break
        except RedraftError as error:
            named = [n for n in typed if "." in n and re.search(rf"{n}\b", str(error))]
            assert named, error
            del typed[min(named, key=str(error).index)]
    config, idle, used = compose(job, words), [], set(reads)
    for name in (name for name in typed if "." in name):
        group, *path, last = name.removesuffix(".id").split(".")
        if group == "metrics":
            scorer = RunFolder(Path(folder)).manifest["scorers"][path[0]]
            stored = RunFolder(Path(folder)).scores(scorer["file"]).path.exists()
            idle += [name] * (not stored or str(scorer[last]) != typed[name])
        elif name != "planner.path":
            owner = reduce(getattr, path, instantiate(group, config[group]))
            idle += [name] * ((type(owner), last, repr(getattr(owner, last))) not in used)
    return idle, set(typed), names


@pytest.fixture
def files():
    rows = [example.fields for example in Arithmetic(limit=10).examples()]
    write_jsonl("rows.jsonl", rows)
    write_jsonl("drafts.jsonl", [row | {"draft": "Briefly: so 1"} for row in rows])
    write_module("mine", "def noisy(text, row): return sum(map(ord, text)) % 97 / 97")
    Path("notes.txt").write_text("so so 3\n")
    Path("prompt.txt").write_text("{question}")
    Path("grid.yaml").write_text("correction.k: 1\nsampler.steps: 2")
    Path("methods.yaml").write_text("a: {sampler.order: entropy}\nb: {sampler.order: spaced}")
    for name in ("gidd", "llada", "qwen3_mdlm", "sdar"):
        Path(name).symlink_to(GOLDEN / name)


def test_every_option_of_every_job_takes_effect_or_is_refused(files, reads, trained):
    accepted, known = set(), set()
    for job, options in JOBS:
        idle, typed, names = unread(job, options.replace("PLANNER", str(trained)), reads)
        assert not idle, (job, options)
        accepted, known = accepted | typed, known | names
    # A new option must be added above, and one that is refused everywhere is no option.
    assert known - accepted == {"backbone.base", "backbone.revision", "task.columns"}


def test_that_test_fails_without_the_rule(files, reads, monkeypatch):
    monkeypatch.setattr(inert, "refuse", lambda *_: None)
    assert {"task.reward_timeout", "correction.groups"} <= set(unread("evaluate", "", reads)[0])


@pytest.mark.parametrize(
    ("job", "options", "message"),
    [
        ("evaluate", "+seeed=1", "Did you mean seed"),
        ("evaluate", "+api_key=secret", "no option 'api_key'"),
        ("evaluate", "+backbone.dtpye=float16", "backbone.dtpye is 'float16': no such option"),
        ("evaluate", "task.prompt={question} task.prompt_file=a", "not both"),
        ("evaluate", "experiment=backbone", "is for `redraft train`"),
        ("evaluate", "trainer.max_epochs=2", "nothing is trained"),
        ("evaluate", "study=grid", "study=grid has no effect"),
        ("train", "correction=nll", "correction=nll has no effect"),
        ("train", "planner.epochs=2 trainer.max_steps=9", "planner.epochs would have no effect"),
        ("train", "experiment=backbone task=text", "task would have no effect"),
        ("train", "experiment=backbone backbone=llada", "backbone would have no effect"),
        ("study", "study=main_table correction=careful", "correction would have no effect"),
        ("study", "study=allocation correction=careful", "no fixed cost"),
        ("evaluate", "correction=careful correction.k=2", "no option 'correction.k'"),
        ("evaluate", "correction=careful correction.protect=[dates]", "correction.protect"),
        ("study", "planner=paper", "no planner is trained or given"),
        ("study", "study.quality=entropy", "sets higher_is_better"),
        ("study", "experiment=repair", "Give the text to work on"),
        ("evaluate", "correction.temperature=1e-40", "0, which is greedy, or at least 1e-6"),
        ("evaluate", "sampler.temperature=1e300", "sampler.temperature is"),
        ("evaluate", "sampler.steps=1000000000", "less than or equal to 65536"),
        ("evaluate", "metrics.self_ppl.points=1000000000", "less than or equal to 4096"),
        ("train", "planner=opening planner.pool.size=1000000000", "less than or equal to 4096"),
        ("train", "planner.architecture.width=1000000", "less than or equal to 4096"),
        ("train", "experiment=backbone model.width=4096 model.layers=40", "over the limit"),
        ("train", "planner=opening task.limit=9 planner.lr=1e30", "Training diverged"),
        ("train", "task.limit=40 planner.lr=1e30", "Training diverged"),
        ("train", "experiment=backbone model.steps=3 model.lr=1e30", "Training diverged"),
        pytest.param("evaluate", f"seed={'9' * 5000}", "Cannot read the options", id="digits"),
        pytest.param("evaluate", f"seed={'[' * 5000}", "Cannot read the options", id="nested"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(job, options, message):
    with pytest.raises(RedraftError, match=message):
        run(job, options)


def test_the_planner_papers_setting_has_no_correction():
    assert not compose("evaluate", ["experiment=llada_gsm8k"])["correction"]
    assert compose("evaluate", ["experiment=llada_gsm8k", "correction=nll"])["correction"]


@pytest.mark.parametrize("option", ["task.limt=3", "sampler.order=confidnce"])
def test_a_slip_is_refused_before_lightning_is_imported(option):
    done = shell([sys.executable, "-X", "importtime", "-m", "redraft", "evaluate", option], code=1)
    assert "error: " in done.stderr and "lightning.pytorch" not in done.stderr
