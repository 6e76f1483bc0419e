"""The manual's Python runs, and its commands run or, where they need big models, at least build."""

import doctest
import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from support import ROOT, run, shell, write_jsonl

from redraft.config import compose
from redraft.jobs import report
from redraft.jobs.parts import Parts
from redraft.plugins import instantiate

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE = ("redraft", "callbacks", "datamodules", "lightning_modules")
RUN_IN_FULL = ("README.md", "extending.md", "planner.md", "tasks.md", "lightning.md")
COMMAND = re.compile(
    r"(?:python |redraft |torchrun \S+ )(train|evaluate|study|report)(?:\.py)?( .*)?$", re.MULTILINE
)


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_work(page):
    Path("mine.py").write_text(code := blocks(page, "python"))
    Path("notes.txt").write_text("It was a fine day.\n")
    Path("chains.csv").write_text("chain,digit\n" + "".join(f"{n} +1,{n + 1}\n" for n in range(9)))
    write_jsonl("answers.jsonl", [{"question": "1 + 1?", "answer": 2, "draft": "2"}])
    exec(code, {})
    for job, line in COMMAND.findall(blocks(page, "bash")):
        words = [word for word in shlex.split(line, comments=True) if word != "--show"]
        if job == "report":
            report.run([Path(word) for word in words], None)
        elif page.name in RUN_IN_FULL:
            folder = "run_dir=null" * ("run_dir=" not in line)
            assert list(run(job, f"{shlex.join(words)} task.limit=5 {folder}").rglob("report.html"))
        else:
            config = compose(job, words)
            assert Parts(config).sampler and (
                job != "study" or instantiate("study", config["study"])
            )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    "path",
    [
        path
        for folder in SOURCE
        for path in sorted((ROOT / folder).rglob("*.py"))
        if ">>>" in path.read_text()
    ],
    ids=lambda path: path.name,
)
def test_a_docstrings_example_works(path):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("redraft.")
    failed, tried = doctest.testmod(import_module(f"redraft.{name}"))
    assert tried and not failed


def test_make_run_is_the_first_command():
    assert "make run" in blocks(ROOT / "README.md", "bash")
    assert "python train.py planner=default" in shell(["make", "--dry-run", "run"], cwd=ROOT).stdout
