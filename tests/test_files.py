import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import write_jsonl

from redraft import RedraftError
from redraft.tasks import Gsm8k, Math, Sudoku, Text, competition_math, gsm8k
from redraft.tasks.files import rows as files

ROWS = [
    {"question": "Zoë has 3, 李 has 4; how many?", "answer": "7"},
    {"question": 'Say "two"\nagain', "answer": "2"},
]
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}
CSV = 'question,answer\n"Zoë has 3, 李 has 4; how many?",7\n"Say ""two""\nagain",2\n'
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def examples(name, content, task=Gsm8k, **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return task(path=name, **options).examples()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.csv", CSV.replace(",7\n", ",7E+00\n").replace(",2\n", ",$2.00\n")),
        ("a.CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("a.csv", CSV.replace("n,a", "n;a").replace('",', '";')),
        ("a.tsv", CSV.replace("n,a", "n\ta").replace('",', '"\t')),
        ("a.csv", CSV.replace("question,answer", " Question , ANSWER ")),
        ("a.csv", "\n,\n" + CSV.replace("7\n", "7\n\n,\n") + "\n\n"),
        ("a.csv", CSV.replace("answer\n", "answer,note,\n").replace("7\n", "7,hard,\n")),
        ("a.jsonl", "\ufeff\r\n" + JSONL.replace("\n", "\r\n\r\n")),
        ("a.jsonl", JSONL.replace('"7"', "7").replace('"answer"', '"Answer "').rstrip()),
        ("a.json", json.dumps(ROWS, indent=2)),
        ("a.jsonl.gz", gzip.compress(JSONL.encode(), mtime=0)),
        ("a.csv", "My problems\n\n" + CSV),
        ("a.csv", "Question,\nExported,Monday\n" + CSV),
        ("a.jsonl", JSONL.replace('"7"', '["7"]').replace('"2"', "2.0")),
        ("a.json", json.dumps(COLUMNS)),
        ("a.json", json.dumps({name: dict(enumerate(x)) for name, x in COLUMNS.items()})),
        ("a.json", json.dumps(dict(enumerate(ROWS)))),
        ("a.json", json.dumps({"schema": {}, "data": ROWS})),
        ("a.json", json.dumps({"columns": [*COLUMNS], "data": [[*r.values()] for r in ROWS]})),
    ],
)
def test_files_as_people_save_them_read_alike(name, content):
    assert examples(name, content) == examples("clean.jsonl", JSONL)


def test_parquet_reads_alike():
    pq.write_table(pa.Table.from_pylist(ROWS), "a.parquet")
    assert Gsm8k(path="a.parquet").examples() == examples("clean.jsonl", JSONL)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "question,result\nq,1\n", "a.csv, line 2: the column 'answer' is missing"),
        ("a.csv", "x,y\nq,1\n", "a.csv, line 1: the header has none of"),
        (
            "a.csv",
            "id,question,answer\n7,q,1\n7,r,2\n",
            "a.csv, line 3: duplicate id '7', first used at line 2",
        ),
        ("a.csv", "My problems\n\nquestion,answer\nq,\n", "line 4: the column 'answer' is missing"),
        ("a.csv", "My notes\ndraft\nText\n", "line 1: this could be a row, or a title"),
        ("a.tsv", 'id\tdraft\n1\t"Hi, she said.\n2\tb\n3\tc"\n', "line 2: a quote opens here"),
        ("a.csv", 'id,draft\n1,"Hi\n2,b\n3,c"\n', "closes on line 4"),
        ("a.csv", "question,answer,draft\nq,1,one\nr,2\n", "line 3 has no draft, unlike line 2"),
        ("a.json", '{"question": ["a", "b"], "answer": [1]}', "columns differ in length"),
        ("a.jsonl", '{"question": "q", "answer": NaN}', "'answer' is missing or empty"),
        ("a.jsonl", '{"question": "q", "answer": [1, 2]}', "'answer' should be one value"),
        ("a.jsonl", '{"question": ["q"], "answer": 1}', "'question' should be text, or turns"),
        ("a.jsonl", '{"question": "q", "answer": 1, "response": "1"}', "columns.draft=response"),
        ("a.jsonl", '{"question": "q", "answer": 1, "darft": "1"}', "columns.draft=darft"),
        pytest.param("a.jsonl", "[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("a.jsonl", f'{{"x": {"[" * 99}{"]" * 99}}}', "limit of 32 levels", id="nest"),
        pytest.param("a.jsonl", f'{{"x": {"9" * 5000}}}', "a number is too long", id="digits"),
        ("a.jsonl.gz", gzip.compress(JSONL.encode(), mtime=0)[:-9], "not a whole gzip file"),
        ("a.csv", "id,question,answer\n\x1b[2J,q,1\n\x1b[2J,r,2\n", r"duplicate id '\\x1b\[2J'"),
        ("a.csv", "question,answer\nOne, two,3\n", "a.csv, line 2: 3 cells under a header of 2"),
        ("a.csv", 'question,answer\n"open,3\nq,4\n', "a.csv, line 2: a quote"),
        ("a.csv", "question,answer,Answer\nq,1,2\n", "'answer' appears twice"),
        (
            "a.csv",
            "question,answer\nq,1\nZoë,1\n".encode("cp1252"),
            "a.csv, line 3: the encoding is not UTF-8",
        ),
        ("a.csv", CSV.encode("utf-16"), "a.csv, line 1: the encoding is not UTF-8"),
        ("a.csv", "question,answer\n".encode("utf-16-le"), "encoding is not UTF-8"),
        ("a.csv", "question,answer\nq,many\n", "line 2: 'answer' should be one number"),
        ("a.csv", "question,answer\nq,about 7\n", "line 2: 'answer' should be one number"),
        ("a.csv", "question,answer\nq,#DIV/0!\n", "line 2: 'answer' holds the spreadsheet error"),
        ("a.csv", "", "a.csv is empty"),
        ("a.csv", "question,answer\n", "a.csv is empty"),
        ("a.jsonl", "\n", "a.jsonl is empty"),
        ("a.jsonl", JSONL + "{oops\n", "a.jsonl, line 3: not valid JSON"),
        ("a.jsonl", "[1]\n", "line 1: expected an object"),
        ("a.jsonl", '{"question": "\\ud83d", "answer": 1}', "half of a surrogate pair"),
        ("a.json", JSONL, "should end in .jsonl"),
        ("a.parquet", "text", "not a readable Parquet file"),
        ("a.xlsx", "text", "cannot read '.xlsx'"),
    ],
)
def test_a_wrong_file_is_named_with_its_row_and_cause(name, content, message):
    with pytest.raises(RedraftError, match=message):
        examples(name, content)


def test_sudoku_keeps_its_leading_zeros():
    clean = examples("a.csv", "Puzzle,Solution\n0034341200434321,1234341221434321\n", Sudoku)
    assert "Puzzle: 0034341200434321" in clean[0].prompt
    assert examples("b.csv", "puzzle;solution\n34341200434321;1234341221434321\n", Sudoku) == clean
    for rounded in ("3.43412E+13,1.23434E+15", "34341200434321,1234341221434320"):
        with pytest.raises(RedraftError, match=r"line 2.*spreadsheet"):
            examples("c.csv", f"puzzle,solution\n{rounded}\n", Sudoku)


def test_a_text_file_is_one_draft_a_line_and_keeps_blank_ones():
    read = examples("a.txt", "\ufeff One \r\n\r\nTwo\u2028still two\x0c\r\n", Text)
    assert [(e.id, e.draft) for e in read] == [
        ("1", " One "),
        ("2", ""),
        ("3", "Two\u2028still two\x0c"),
    ]


def test_a_draft_in_a_table_keeps_its_spaces():
    assert examples("a.csv", "id,draft\n1,  indented \n", Text)[0].draft == "  indented "


def test_an_empty_draft_is_never_replaced_by_a_new_answer():
    with pytest.raises(RedraftError, match="line 2: the 'draft' cell is empty"):
        examples("a.csv", "question,answer,draft\nq,1,\nr,2,two\n")
    assert examples("a.jsonl", '{"question": "q", "answer": 1, "draft": ""}')[0].draft == ""
    read = examples("a.csv", "id,prompt,draft\n1,Go on,\n2,,\n3,,text\n", Text)
    assert [example.draft for example in read] == [None, "", "text"]


def test_draws_follow_a_row_wherever_it_stands():
    forwards, backwards = (
        Gsm8k(path=write_jsonl("a.jsonl", rows)).examples() for rows in (ROWS, ROWS[::-1])
    )
    assert [e.key for e in forwards] == [e.key for e in backwards[::-1]]


def test_limits_are_refused(monkeypatch):
    with pytest.raises(RedraftError, match="line 1: 'draft' is over the limit"):
        examples("a.txt", "x" * 1_000_001, Text)
    with pytest.raises(RedraftError, match="over the limit of 5,000,000 examples"):
        Text(limit=10**9).examples()
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    with pytest.raises(RedraftError, match="over the limit"):
        examples("a.jsonl", JSONL)


def test_hub_data_sets_are_read_in_their_published_layouts(monkeypatch):
    def serve(dataset, name):
        subject = name.split("/")[0]
        rows = (
            ROWS
            if "gsm8k" in dataset
            else [
                {"problem": f"{subject} {i}", "solution": r"So $\boxed{\frac{1}{2}}$."}
                for i in range(3)
            ]
        )
        pq.write_table(pa.Table.from_pylist(rows), path := Path(f"{subject}.parquet"))
        return path

    monkeypatch.setattr(gsm8k, "hub_file", serve)
    monkeypatch.setattr(competition_math, "hub_file", serve)
    assert len(Gsm8k().examples()) == 2
    problems = Math(limit=7).examples("train")
    assert len({e.fields["problem"].split()[0] for e in problems}) == 7
    assert problems[0].fields["answer"] == r"\frac{1}{2}"
