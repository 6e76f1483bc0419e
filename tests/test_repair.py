"""``experiment=repair``: the file that comes back, the diff, and the metrics of references."""

import gzip
import json
import random
from dataclasses import replace
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from rich.console import Console
from support import CASES, GPT2, PUBLIC_DATA, needs_public_data, run, samples, values, write_jsonl

from redraft.metrics import ChangedTokens, Errors, Gleu
from redraft.records import Edit, Record
from redraft.report import console
from redraft.tasks import Text


def test_markdown_comes_back_as_it_was_but_for_its_errors(capsys):
    page = "# A day\r\n\r\nWe went to the\r\nthe market.\r\n\r\n```\r\nteh teh\r\n```\r\n- a list\n"
    Path("my notes, (1).md").write_bytes(original := page.encode("utf-8-sig"))
    folder = run("evaluate", "experiment=repair 'task.path=my notes, (1).md'")
    assert (folder / "corrected.md").read_bytes() == original.replace(b"the market", b"market")
    assert Path("my notes, (1).md").read_bytes() == original
    assert "3: [-the -]market." in capsys.readouterr().out
    assert values(folder).keys() == {"bleu", "changed_tokens", "changed_share", "forwards"}
    (edit,) = samples(folder)[2]["edits"]
    assert (edit["span"], edit["old"], edit["new"], edit["kind"]) == (
        [15, 19],
        "the ",
        "",
        "delete",
    )


def test_a_paragraph_goes_by_its_first_line():
    Path("page.md").write_text("---\na: b\n---\n\n```\none\n```\nLast.\n")
    assert [e.id for e in Text(path="page.md", paragraphs=True).examples()] == ["1", "4", "5", "8"]


def test_a_table_with_references_and_every_metric():
    Path("rows.csv").write_text(
        "draft,reference\nWe went to teh store.,We went to the store.\n"
        "It is is very late.,It is very early.\n"
    )
    options = f"experiment=repair task.path=rows.csv metrics=text metrics.gen_ppl.model={GPT2}"
    folder = run("evaluate", options := f"{options} metrics.self_ppl.points=2")
    result = values(folder)
    assert result["final/gen_ppl"] < result["draft/gen_ppl"] and 0.8 < result["similarity"] < 1
    assert result["final/gleu"] > result["draft/gleu"] and "final/self_ppl" in result
    assert (result["errors_missed"], result["words_damaged"]) == (1, 0)
    assert (folder / "corrected.csv").read_text().endswith("It is very late.,It is very early.\n")
    Path("rows.csv").write_text(Path("rows.csv").read_text().replace("early", "late"))
    assert values(run("evaluate", options))["final/gleu"] == 100


def test_suggestions_write_no_file_and_an_original_is_never_overwritten(capsys):
    folder = run(
        "evaluate", f"experiment=repair task.path={CASES}/repair/rows.csv correction.apply=false"
    )
    assert "[-form-]{+from+}" in capsys.readouterr().out and not list(folder.glob("corrected*"))
    assert '["form","from"]' in (folder / "report.html").read_text()
    Path("here").mkdir()
    write_jsonl("here/corrected.jsonl", [{"draft": "so 3"}])
    folder = run("evaluate", "task=text task.path=here/corrected.jsonl run_dir=here metrics=none")
    assert (folder / "corrected.again.jsonl").exists()


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "old\r\n\rkept\nold", 'n,"é\r\n\rkept\nn,"é'),
        (
            "a.csv",
            '\ufeffMy title\r\nid,Draft,x\r\n007,old,1.50\r\n\r\n8,"kept","a\r\nb"\r\n9,"old",old',
            '\ufeffMy title\r\nid,Draft,x\r\n007,"n,""é",1.50\r\n\r\n'
            '8,"kept","a\r\nb"\r\n9,"n,""é",old',
        ),
        ("a.csv", 'x; draft\n"a""b"; old\n', 'x; draft\n"a""b"; n,"é\n'),
        ("a.TSV", "draft\tx\nold\t\n", 'draft\tx\nn,"é\t\n'),
        (
            "a.jsonl",
            '{"x":"old", "draft" :"old","n":1.50}\r\n\r\n{"draft": "kept"}',
            '{"x":"old", "draft" :"n,\\"\\u00e9","n":1.50}\r\n\r\n{"draft": "kept"}',
        ),
        (
            "a.json",
            '{"id": ["old", 2],\r\n "draft": ["kept", "old"]}\n',
            '{"id": ["old", 2],\r\n "draft": ["kept", "n,\\"\\u00e9"]}\n',
        ),
        (
            "a.json",
            '{"columns": ["draft"], "data": [["old"]]}',
            '{"columns": ["draft"], "data": [["n,\\"\\u00e9"]]}',
        ),
    ],
)
@pytest.mark.parametrize("zipped", [False, True])
def test_only_the_drafts_of_a_file_change(name, content, expected, zipped):
    pack, unpack = (gzip.compress, gzip.decompress) if zipped else (bytes, bytes)
    (path := Path(name + ".gz" * zipped)).write_bytes(pack(content.encode()))
    task = Text(path=path)
    texts = {example.row: 'n,"é' for example in task.examples() if example.draft == "old"}
    assert unpack(task.rewritten(texts)).decode() == expected


def test_parquet_keeps_its_other_columns_and_its_types():
    table = pyarrow.table(
        {"Text": ["a", None, "b", "c"], "n": pyarrow.array([1, None, 3, 4], "int8")}
    )
    pyarrow.parquet.write_table(table, "a.parquet")
    task = Text(path=Path("a.parquet"), columns={"draft": "text"})
    Path("b.parquet").write_bytes(task.rewritten({task.examples()[1].row: "new"}))
    expected = table.set_column(0, "Text", [["a", None, "new", "c"]])
    assert pyarrow.parquet.read_table("b.parquet") == expected


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_any_new_text_reads_back(suffix):
    rng = random.Random(0)
    texts = ["x" + "".join(rng.choices(' ,;"\n\\é😊', k=5)) + "x" for _ in range(80)]
    escaped = [text.replace('"', '""') for text in texts]
    lines = {
        ".csv": ["id,draft", *(f'n{n},"{text}"' for n, text in enumerate(escaped))],
        ".jsonl": [json.dumps({"draft": text}, ensure_ascii=n % 2) for n, text in enumerate(texts)],
    }  # fmt: skip
    (path := Path(f"a{suffix}")).write_text("\n".join(lines[suffix]), newline="\r\n")
    new = {row: rng.choice(texts) for row in rng.sample(range(80), 40)}
    path.write_bytes(Text(path=path).rewritten(new))
    assert [e.draft for e in Text(path=path).examples()] == [
        new.get(n, t) for n, t in enumerate(texts)
    ]
    assert path.read_bytes().count(b"\n") == path.read_bytes().count(b"\r\n")


def test_a_terminal_gets_colours_and_no_control_codes(monkeypatch, capsys):
    monkeypatch.setattr(
        console,
        "_console",
        lambda: Console(force_terminal=True, color_system="standard", no_color=False),
    )
    record = Record(id="1", prompt="", draft="[b]\x1b teh end", text="[b]\x1b the end")
    console.show_edits([record] * (console.MOST_EDITS + 2))
    shown = capsys.readouterr().out
    assert "[b]\\x1b \x1b[9;31mteh\x1b[0m\x1b[4;32mthe\x1b[0m end" in shown
    assert shown.count("teh") == console.MOST_EDITS and "more" in shown


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("He goes to the big school now.", [3, 0, 0]),
        ("He go to big school now now.", [0, 3, 0]),
        ("He went to the big school now.", [2, 1, 0]),
        ("She goes to the big old school now.", [3, 0, 2]),
    ],
)
def test_errors_are_counted_by_word(text, counts):
    draft, right = "He go to big school now now.", "He goes to the big school now."
    assert [
        int(n) for n in Errors()([text], [draft], [[right, "Nothing like it"]]).values()
    ] == counts


@needs_public_data
def test_gleu_gives_the_published_figures():
    def lines(name):
        return (PUBLIC_DATA / "jfleg" / name).read_text().splitlines()

    drafts, references = (
        lines("test.src"),
        list(zip(*(lines(f"test.ref{n}") for n in range(4)), strict=True)),
    )
    assert Gleu()(drafts, drafts, references) == pytest.approx(40.5, abs=0.3)
    assert Gleu()(lines("baseline-lmgec.test.out"), drafts, references) == pytest.approx(
        48.7, abs=0.3
    )


def test_changed_tokens_counts_an_insertion_once():
    edited = Record(
        id="1", prompt="", draft="", text="", draft_tokens=[1, 2, 3, 4], tokens=[9, 1, 2, 3]
    )
    edited.edits = [Edit((0, 0), "", "a", "insert", 1.0)]
    records = [edited, replace(edited, edits=None), replace(edited, tokens=[1, 3, 4])]
    assert ChangedTokens().of_records(records)[:, 0].tolist() == [2, 4, 1]
    assert Record.from_row(json.loads(json.dumps(edited.to_row()))) == edited
