"""Edits of whole words: what RoBERTa mends, and what no model may touch."""

import random
import re
from dataclasses import replace

import pytest
from support import CASES, read_jsonl

from redraft import Pipeline
from redraft.decoding.unmask import Unmask
from redraft.editing import Editor, lexicon
from redraft.editing.sentences import edited
from redraft.editing.splicing import spliced
from redraft.markup import paragraphs
from redraft.tasks import Arithmetic, Example

REPAIR = CASES / "repair"
# Every candidate passes, so only protection stands between a model and the text.
RECKLESS = Editor(caution=-1000, steps=2)


def test_roberta_mends_everyday_errors(roberta):
    rows = read_jsonl(REPAIR / "errors.jsonl")
    records = Pipeline(roberta).correct([row["draft"] for row in rows])
    mended = [r.text == row["reference"] for r, row in zip(records, rows, strict=True)]
    assert sum(mended) >= 30
    assert all(edited(record.draft, record.edits) == record.text for record in records)


def test_roberta_leaves_clean_text(roberta):
    texts = [(REPAIR / name).read_text() for name in ("clean.md", "clean.txt", "years.txt")]
    texts += [read_jsonl(REPAIR / "newlines.jsonl")[0]["draft"]]
    texts += ["She had had enough of it, and knew that that was the end. We flew to Bora Bora."]
    texts += ["## Opening planners\n\nLet i be the row. We pretrain it, and then finetune it."]
    assert [record.edits for record in Pipeline(roberta).correct(texts)] == [[]] * len(texts)


@pytest.mark.parametrize(
    ("draft", "text", "kinds"),
    [
        ("There are alot of people here.", "There are a lot of people here.", ["split"]),
        ("We need more infor mation.", "We need more information.", ["join"]),
        ("yesterday i went home.", "Yesterday I went home.", ["capitalise"] * 2),
        (
            "She will able to come tomorow, so we we wait.",
            "She will be able to come tomorrow, so we wait.",
            ["respell", "insert", "delete"],
        ),
        ("Micah ran. Then Micah Micah sat down.", "Micah ran. Then Micah sat down.", ["delete"]),
        (
            "> She put the\r\n> the book on teh table.",
            "> She put the\r\n> book on the table.",
            ["delete", "respell"],
        ),
    ],
)
def test_each_kind_of_edit(roberta, draft, text, kinds):
    (record,) = Pipeline(roberta).correct(draft)
    assert record.text == text and sorted(edit.kind for edit in record.edits) == sorted(kinds)
    assert all(draft[slice(*edit.span)] == edit.old for edit in record.edits)
    assert record.tokens == roberta.codec.encode(text)


def test_bert_is_probed_and_keeps_its_first_words():
    bert = Pipeline.from_pretrained("google-bert/bert-base-uncased")
    clean = (REPAIR / "bert.txt").read_text()
    records = bert.correct([clean, "The goverment announced a new new policy."])
    assert [record.text for record in records] == [clean, "The government announced a new policy."]
    assert Editor().suited_to(bert.backbone.checkpoint).method == "probe"


def test_other_languages_come_back_unread(roberta):
    texts = [
        "Die Kinder, die die Schule verlassen haben, spielen heute im Garten.",
        "Nous nous sommes promenés dans la ville pendant toute la journée.",
        "El gobierno anunció una nueva política de vivienda para las familias.",
        "De kinderen spelen vandaag in de tuin met hun nieuwe bal.",
        "Ik ben in de tuin.",
        "今天天气很好。",
    ]
    records = Pipeline(roberta, corrector=RECKLESS).correct(texts)
    assert [(record.text, record.forwards) for record in records] == [(text, 0) for text in texts]


def test_suggestions_and_kept_words(roberta):
    draft, pipeline = "We recieved teh letter.", Pipeline(roberta)
    (suggested,) = pipeline.correct(draft, apply=False)
    assert (suggested.text, suggested.tokens) == (draft, suggested.draft_tokens)
    assert [edit.new for edit in suggested.edits] == ["received", "the"]
    assert pipeline.correct(draft, keep=["TEH letter"])[0].text == "We received teh letter."


def test_random_tokens_go_when_nothing_is_protected(roberta):
    draft = "The children walked to the park and playedographic a red ball until teh sun went down."
    (record,) = Pipeline(roberta).correct(f"{draft} It was was late.", protect=[])
    assert record.text == draft.replace("ographic", " with").replace("teh", "the") + " It was late."
    assert all(
        record.draft[slice(*edit.span)] == edit.old and edit.score > 0 for edit in record.edits
    )


PROTECTED = [
    "2024-11-03", "$1,250.50", "seven", "not", "doesn't", "never", "Okafor", "iPhone", "@teh",
    "https://teh.org/teh", "teh@teh.org", "`teh teh`", "teh_teh", "--teh", r"\(teh teh\)",
    "$teh teh$", r"\text{teh {teh teh}}", "[teh teh](teh 'teh teh')", "<b title='teh teh'>",
    "nai\u0308ve", "hy\u00adphn",
    "<|endoftext|>", "\n\n```\nteh teh\n```\n\n", "\n\n$$\nteh teh\n\nteh\n$$\n\n",
]  # fmt: skip
LAYOUT = [" ", " ", " ", "\n", "\r\n", "  ", "\t", "\n\n", "\n- ", "\n> ", "\n\n## ", ". "]
PROSE = ["we saw the the cat", "it is on teh mat", "and i go in to town", "so so it was"]


@pytest.mark.parametrize("family", ["gidd", "llada", "dream"])
def test_no_model_changes_what_is_protected(golden, family):
    rng = random.Random(0)
    pieces = rng.sample(PROTECTED, len(PROTECTED))
    texts = [
        f"{rng.choice(PROSE)} {p} {rng.choice(PROSE)}{rng.choice(LAYOUT)}the end" for p in pieces
    ]
    records = Pipeline(golden[family], corrector=RECKLESS, batch_size=256).correct(texts)
    for piece, record in zip(pieces, records, strict=True):
        assert record.edits and record.text.count(piece) == 1
        assert all(record.draft[slice(*edit.span)] == edit.old for edit in record.edits)
        for pattern in (r"\s{2,}|[^\S ]|(?m:^[->#]+ )", r"\d+", r"\b(?:not?|never)\b"):
            assert re.findall(pattern, record.text) == re.findall(pattern, record.draft)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("numbers", "it is seven seven"),
        ("negations", "it is not not so"),
        ("names", "we saw Okafor Okafor"),
        ("code", "we saw the `a the the a` cat"),
        ("latex", "we saw $a the the a$"),
        ("markup", "we saw [a the the a](b)"),
    ],
)
def test_a_kind_that_is_not_listed_may_change(golden, kind, text):
    pipeline = Pipeline(golden["llada"], corrector=replace(RECKLESS, steps=1))
    doubled = re.search(r"\b(\w+) \1\b", text)[0]
    assert doubled in pipeline.correct(text)[0].text
    fewer = [other for other in Editor().protect if other != kind]
    assert doubled not in pipeline.correct(text, protect=fewer)[0].text


def test_a_word_never_becomes_its_opposite():
    assert lexicon.are_opposites("legal", "illegal") and lexicon.are_opposites("unable", "able")
    assert not lexicon.are_opposites("to", "into") and not lexicon.are_opposites("form", "form")


def test_snapshots_and_batches_change_nothing(golden):
    examples = [Example(str(n), "", draft=f"{text}, {text}.") for n, text in enumerate(PROSE[:3])]
    pipeline = Pipeline(golden["llada"], batch_size=64)
    drafts = pipeline.draft(examples)
    snapshots = pipeline.revise(examples, drafts, RECKLESS, [0, 1])
    assert [r.text for r in snapshots[0]] == [example.draft for example in examples]
    assert snapshots[1] == pipeline.revise(examples, drafts, replace(RECKLESS, steps=1))[1]
    (alone,) = replace(pipeline, batch_size=3).revise(examples[:1], drafts[:1], RECKLESS)[2]
    assert (alone.text, alone.forwards) == (snapshots[2][0].text, snapshots[2][0].forwards)
    assert alone.text != snapshots[1][0].text


def test_a_generated_window_keeps_its_other_ids_and_its_length(roberta):
    codec, end = roberta.codec, roberta.codec.end_ids[0]
    unusual = [*codec.encode("We"), *codec.encode(" s"), *codec.encode("aw")]
    window = [*unusual, *codec.encode(" the the cat."), end, end]
    example = Example("1", "1", prompt="Go on.")
    draft = example.record(codec.text(window), window)
    (record,) = Pipeline(roberta).revise([example], [draft], Editor(steps=2))[2]
    assert record.tokens == [*unusual, *codec.encode(" the cat."), end, end, end]
    longer = spliced(codec, window, "We saw the big old fat cat.")
    assert longer == [*unusual, *codec.encode(" the big old fat cat."), end]


def test_the_given_text_of_an_infill_stays(roberta):
    pipeline = Pipeline(roberta, Unmask(steps=2), RECKLESS)
    (record,) = pipeline.infill([["We saw teh the the", 2, " in teh garden."]])
    assert record.text.startswith("We saw teh the the") and record.text.endswith(" in teh garden.")


def test_the_bundled_model_keeps_its_digits_unless_nothing_is_protected(mini):
    task = Arithmetic(limit=60)
    examples = task.examples()

    def accuracy(corrector):
        records = Pipeline(mini, Unmask(steps=4), corrector).run(examples)
        return sum(task.rewards(examples, [record.text for record in records])) / 60

    assert accuracy(Editor()) == accuracy(None) < accuracy(Editor(protect=())) - 0.15


@pytest.mark.parametrize(
    "parts",
    [
        ["One sentence.", "another one", "", "A heading", "And more"],
        [
            "This line is as long as any that its writer would allow, says\nAnn, and\nso on.",
            "Next.",
        ],
        ["# Title", "```\none\n\ntwo\n```", "- a\n\n  b\n- c"],
        ["---\ntitle: a\n\nb: c\n---", "So:", "\\[\nx\n\ny\n\\]", "", "| a |\n|---|\n| b |"],
    ],
)
def test_lines_that_belong_together_are_one_paragraph(parts):
    text = "\n".join(parts)
    assert [text[slice(*span)] for span in paragraphs(text)] == parts


def test_formulas_do_not_make_a_text_foreign_and_no_line_is_emptied(golden):
    draft = "so so it is" + r" \(\frac{ab}{cd} \cdot \mathrm{xy}\)" * 3 + "\n\n,\n\n,\n,"
    (record,) = Pipeline(golden["llada"], corrector=RECKLESS).correct(draft)
    assert "so so" not in record.text and record.text.endswith("\n\n,\n\n,\n,")
