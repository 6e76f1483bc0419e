import json
import random
import shutil
from pathlib import Path

import pytest
from support import ROOT, run, samples, values

from redraft import Pipeline, RedraftError
from redraft.jobs import report
from redraft.journal import Journal
from redraft.planning.planner import Planner
from redraft.planning.store import RolloutStore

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
    run("evaluate", "task.limit=3")
    assert samples(folder) == before[0] and values(folder) == pytest.approx(before[1])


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
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    with pytest.raises(RedraftError, match="format version 2"):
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
    with pytest.raises(RedraftError, match="safetensors"):
        Pipeline.from_pretrained("bert")
