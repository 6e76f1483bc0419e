"""Stored files that were cut short."""

from pathlib import Path

import pytest
from support import run, samples

from redraft import RedraftError
from redraft.jobs import report

JOBS = {
    "evaluate": "task.limit=6 metrics.self_ppl=null",
    "study": "task.limit=3 metrics.self_ppl=null 'study.blocks=[{correction.steps: [1, 2]}]'",
}


def cut(path, share=0.7):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])


@pytest.mark.parametrize("job", JOBS)
def test_lost_records_and_scores_are_made_again(job):
    folder = run(job, JOBS[job])
    before = samples(folder), (folder / "metrics.json").read_text()
    for path in (folder / "samples.jsonl", *folder.glob("scores/*")):
        cut(path)
    with pytest.raises(RedraftError, match="It was cut short"):
        report.run([folder], None)
    run(job, JOBS[job])
    assert (samples(folder), (folder / "metrics.json").read_text()) == before


@pytest.mark.parametrize("name", ["metrics.json", "manifest.json"])
def test_a_file_that_was_cut_short_is_named(name):
    cut(run("evaluate", JOBS["evaluate"]) / name)
    for action in (
        lambda: report.run([Path("run")], None),
        lambda: run("evaluate", JOBS["evaluate"]),
    ):
        with pytest.raises(RedraftError, match=name):
            action()
