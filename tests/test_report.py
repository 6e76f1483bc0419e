import os
import random
import re
import shutil
from pathlib import Path

import pytest
from support import run, shell, values, write_jsonl

from redraft import RedraftError
from redraft.diff import word_diff
from redraft.jobs import report
from redraft.report.compare import compare
from redraft.report.page import render
from redraft.report.tables import to_csv
from redraft.runs.folder import RunFolder

MARKUP = "</script><b id=bold>{{ 7 * 7 }} & <!--"


def test_a_diff_gives_back_both_texts():
    rng = random.Random(0)
    for _ in range(200):
        before, after = (
            "".join(rng.choices(["a", "bé", " ", "\n", ",", "李"], k=rng.randrange(15)))
            for _ in range(2)
        )
        runs = word_diff(before, after)
        assert ("".join(run[0] for run in runs), "".join(run[-1] for run in runs)) == (
            before,
            after,
        )
    assert word_diff("The cat sit down.", "The cat sat down.") == [
        ["The cat "],
        ["sit", "sat"],
        [" down."],
    ]


def test_text_stays_text_in_csv():
    table = [{"name": "=1+1", "@x": -2.5, "e": {"value": 1, "low": 0, "high": 2}}]
    assert to_csv(table).splitlines() == ["name,'@x,e,e_low,e_high", "'=1+1,-2.5,1,0,2"]


def test_the_page_is_self_contained_and_escapes_text():
    findings = {"notes": [MARKUP], "tables": {MARKUP: [{MARKUP: MARKUP}]}}
    page = render(
        MARKUP,
        findings,
        {MARKUP: "<svg/>"},
        [{"id": MARKUP, "prompt": "", "diff": [[MARKUP]]}],
        {"a": MARKUP},
    )
    assert (
        "<b id" not in page and "<!--" not in page and not re.search(r'(src|href)="(?!data:)', page)
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_shows_one_page_of_samples_as_text(tmp_path):
    path = write_jsonl("a.jsonl", [{"draft": f"{MARKUP} {n}"} for n in range(10_000)])
    page = (
        run("evaluate", f"task=text task.path={path} correction=none metrics=none") / "report.html"
    )
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync"
    )
    sandbox = ["--no-sandbox"] * (os.geteuid() == 0)
    dom = shell(
        [
            "chromium",
            *flags.split(),
            *sandbox,
            f"--user-data-dir={tmp_path}/profile",
            "--dump-dom",
            page.resolve().as_uri(),
        ]
    ).stdout
    assert dom.count("<article") == 25 and "25 of 10000" in dom
    assert (
        "&lt;/script&gt;&lt;b id=bold&gt;{{ 7 * 7 }} &amp; &lt;!-- 0" in dom and "<b id" not in dom
    )


def test_a_report_is_rebuilt_from_the_folder_alone():
    page = run("evaluate", "task.limit=5 metrics=none") / "report.html"
    before = page.read_text()
    page.unlink()
    report.run([Path("run")], None)
    assert page.read_text() == before


def test_runs_are_compared_in_pairs_with_their_differences_named():
    few, many = (
        run(
            "evaluate", f"task.limit={n} metrics=none correction=none sampler.steps={n} run_dir={n}"
        )
        for n in (5, 24)
    )
    found = compare([RunFolder(few), RunFolder(many)])
    accuracy, forwards = found["tables"]["Comparison"]
    assert accuracy["5"]["value"] == values(few)["final/accuracy"]
    assert forwards["24 - 5"] == {"value": 19, "low": 19, "high": 19}
    assert {
        "Paired over 5 shared examples.",
        "24 differs in settings.sampler.steps: 5 -> 24",
    } <= set(found["notes"])
    other = run("evaluate", "task.limit=5 task.seed=1 metrics=none correction=none")
    with pytest.raises(RedraftError, match="no example in common"):
        compare([RunFolder(few), RunFolder(other)])


def test_the_page_is_capped_by_its_size(monkeypatch):
    monkeypatch.setattr("redraft.report.page.MAX_SAMPLE_BYTES", 1 << 20)
    Path("long.txt").write_text(("<" * 50_000 + "\n") * 30)
    folder = run("evaluate", "task=text task.path=long.txt correction=none metrics=none")
    page = (folder / "report.html").read_text()
    assert len(page) < 1.1 * 2**20 and "shows 3 of 30 samples" in page
