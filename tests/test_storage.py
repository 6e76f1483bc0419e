import json
import random
import shutil
from pathlib import Path

import pytest
from support import ROOT, run, samples, values

from redraft import Pipeline, RedraftError
from redraft.jobs import report
from redraft.planning.planner import Planner
from redraft.planning.store import RolloutStore
from redraft.runs.folder import RunFolder
from redraft.runs.journal import Journal

STORED = ROOT / "tests" / "stored" / "v1"


def test_a_journal_cut_anywhere_keeps_exactly_its_whole_batches():
    rng = random.Random(0)
    for trial in range(60):
        journal, ends = Journal(Path(f"{trial}/samples.jsonl")), []
        rows = [
            {"id": str(n), "text": "".join(rng.choices('é\n\r\u2028"🙂', k=4))} for n in range(12)
        ]
        for first in range(0, 12, 3):
            journal.append(rows[first : first + 3])
            (part,) = Path(str(trial)).glob(".samples.parts/*")
            ends.append(part.stat().st_size)
        cut = rng.choice([rng.randrange(ends[-1]), rng.choice(ends) - rng.randrange(3)])
        part.write_bytes(part.read_bytes()[:cut])
        kept, resumed = 3 * sum(end <= cut for end in ends), Journal(journal.path)
        assert resumed.keys() == {str(n) for n in range(kept)}
        resumed.append(rows[kept:][::-1])
        resumed.merge(row["id"] for row in rows)
        assert list(resumed) == rows


@pytest.mark.parametrize(
    ("stored", "message"),
    [("a", "'b' is missing"), ("abb", "written twice"), ("abc", "not of this run")],
)
def test_merging_fails_on_a_gap_or_a_duplicate(stored, message):
    journal = Journal(Path("samples.jsonl"))
    journal.append([{"id": id_} for id_ in stored])
    with pytest.raises(RedraftError, match=message):
        journal.merge("ab")
    assert not journal.path.exists() and journal.keys() == set(stored)


def test_a_version_1_run_opens_and_resumes(monkeypatch):
    folder = Path(shutil.copytree(STORED / "run", "run"))
    before = samples(folder), values(folder)
    report.run([folder, folder], None)
    monkeypatch.delattr(Pipeline, "draft")
    for _ in range(2):
        run("evaluate", "task.limit=3")
        assert samples(folder) == before[0] and values(folder) == pytest.approx(before[1], abs=1e-5)
    assert json.loads((folder / "manifest.json").read_text())["format_version"] == 2
    assert (folder / "format-1/config.yaml").read_text() == (STORED / "run/config.yaml").read_text()


@pytest.mark.parametrize("change", ["seed=1", "correction=none", "correction.k=3"])
def test_a_version_1_run_refuses_other_settings(change):
    shutil.copytree(STORED / "run", "run")
    with pytest.raises(RedraftError, match=change.partition("=")[0]):
        run("evaluate", f"task.limit=3 {change}")


def test_a_version_1_run_gives_its_report_and_its_options():
    folder = Path(shutil.copytree(STORED / "run", "old"))
    assert RunFolder(folder).results().estimates().keys() == values(folder).keys()
    (folder / "report.html").write_text("as the first release wrote it, or as a user left it")
    report.run([folder], None)
    assert "self_ppl" in (folder / "report.html").read_text()
    assert "first release" in (folder / "format-1/report.html").read_text()
    assert samples(run("evaluate", origin=folder)) == samples(folder)


def test_a_version_1_rollout_store_is_reused(capsys):
    store = Path(shutil.copytree(STORED / "rollouts", "runs/cache/rollouts/old"))
    run("train", "planner=opening task.limit=4 planner.epochs=1")
    assert "Reusing the cached rollouts of 3 prompts" in capsys.readouterr().err
    assert list(store.parent.iterdir()) == [store] and len(RolloutStore(store).entries()) == 4


def test_version_2_opens():
    folder = Path(shutil.copytree(STORED.with_name("v2") / "run", "run"))
    stated = values(folder)
    assert {
        k: x.value for k, x in RunFolder(folder).results().estimates().items()
    } == pytest.approx(stated)
    report.run([folder], None)
    store = RolloutStore(STORED.with_name("v2") / "rollouts")
    assert [len(e.labels) for e in store.entries().values()] == list(
        map(len, store.answers().values())
    )


def test_a_merged_journal_that_lost_lines_is_filled_again():
    journal, rows = Journal("samples.jsonl"), [{"id": id_} for id_ in "abc"]
    journal.append(rows)
    journal.merge("abc")
    journal.path.write_bytes(journal.path.read_bytes()[:-15])
    assert journal.keys() == {"a"}
    journal.append(rows[1:])
    journal.merge("abc")
    assert list(journal) == rows


def test_a_version_1_rollout_store_opens():
    entries = list(RolloutStore(STORED / "rollouts").entries().values())
    assert len(entries) == 3
    assert all(
        e.hidden().shape == (24, 64) and len(e.labels) == len(e.openings) >= 8 for e in entries
    )


def test_a_version_1_planner_opens_and_chooses_as_it_did():
    expected = json.loads((STORED / "planner_choice.json").read_text())
    record = Pipeline.from_pretrained("mini", planner=STORED / "planner").generate(
        expected["prompt"]
    )[0]
    assert [position for position, step in enumerate(record.revealed_at) if step == 0] == expected[
        "opening"
    ]


def test_a_later_format_is_refused():
    path = Path(shutil.copytree(STORED / "planner", "planner"), "planner.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 3}))
    with pytest.raises(RedraftError, match="format version 3"):
        Planner.load("planner")


def test_a_pickled_checkpoint_is_never_opened():
    import torch
    from safetensors.torch import load_file
    from transformers import BertConfig, BertForMaskedLM

    BertForMaskedLM(BertConfig(hidden_size=12, num_hidden_layers=1, vocab_size=20)).save_pretrained(
        "bert"
    )
    torch.save(load_file("bert/model.safetensors"), "bert/pytorch_model.bin")
    Path("bert/model.safetensors").unlink()
    Path("bert/vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\n")
    with pytest.raises(RedraftError, match="safetensors"):
        Pipeline.from_pretrained("bert")
