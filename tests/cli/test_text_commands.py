from pathlib import Path

import numpy as np
import pytest


def test_classify_takes_a_pair_from_a_column_or_a_flag(run, written):
    Path("in.csv").write_text("a,b\nx,y\nz,")
    run("classify", "--file=in.csv", "--text-column=A", "--pair-column=B", "--out=out.csv")
    assert [(row[2], row[-1]) for row in written("out.csv")[1:]] == [
        ("y", ""),
        ("", "the pair is empty"),
    ]
    assert run("classify", "x", "--pair=w").stdout.split() == ["w", "0.500", "x"]


def test_more_labels_get_numbered_columns(run, written):
    run("classify", "a", "--top-labels=2", "--out=out.csv")
    cells = dict(zip(*written("out.csv"), strict=True))
    assert (cells["label"], cells["label_2"], cells["score_2"]) == ("a", "other", "0.25")


@pytest.mark.parametrize(
    "arguments",
    [["classify", "--labels=x,y"], ["zero-shot", "--candidate-labels=x", "--candidate-labels=y"]],
)
def test_labels_go_to_the_zero_shot_pipeline(run, arguments):
    assert run(*arguments, "a", "--multi-label").stdout == "x 0.500  y 0.250  a\n"
    done = run(*arguments, "a", "--model=sentiment")
    assert (done.status, done.stdout, "zero-shot-classification" in done.stderr) == (1, "", True)


def test_embed_writes_tables_and_arrays(run, written):
    Path("in.csv").write_text("id,text\n1,\n2,abc\n3,poison\n4,a\n5,")
    for out in ("out.csv", "out.jsonl", "out.npy", "new/out.NPZ"):
        assert run("embed", "--file=in.csv", "--dimensions=2", "--out", out).status == 1
    assert written("out.csv")[2][:3] == ["2", "abc", "[3.0, -1.0]"]
    assert written("out.jsonl")[3]["embedding"] == [1, -1]
    failed = [np.nan] * 2
    np.testing.assert_array_equal(np.load("out.npy"), [failed, [3, -1], failed, [1, -1], failed])
    with np.load("new/out.NPZ") as saved:
        assert (saved["rows"].tolist(), saved["embeddings"].dtype) == ([1, 3], np.float32)
        assert saved["embeddings"].tolist() == [[3, -1], [1, -1]]
    assert run("embed", "ab", "--json").json[0]["embedding"] == [2, -1, 0.5]


def test_rerank_prints_the_best_first(run):
    documents = ["none", "red fox", "a fox", "red"]
    lines = run("rerank", "red fox", *documents).stdout.splitlines()
    assert lines[1:] == ["  0.500  red fox", "  0.250  a fox", "  0.250  red", "  0.000  none"]
    Path("in.txt").write_text("\n".join(documents))
    best = run("rerank", "red fox", "--top-n=2", "--json", stdin="in.txt").json
    assert [(it["index"], it["document"]) for it in best] == [(1, "red fox"), (2, "a fox")]


@pytest.mark.parametrize(
    ("header", "arguments"),
    [
        ("query,document", []),
        ("query,body", ["--text-column=body"]),
        ("q,body", ["--text-column=q", "--pair-column=body"]),
        ("text,content", ["--query-column=text"]),
        ("q,text", ["red fox"]),
    ],
)
def test_a_reranked_table_keeps_its_order(run, written, header, arguments):
    Path("in.csv").write_text(f"{header}\nred fox,none\nred fox,red fox")
    run("rerank", *arguments, "--file=in.csv", "--out=out.csv")
    assert [row[2] for row in written("out.csv")] == ["score", "0.0", "0.5"]


def test_answer_takes_its_context_from_a_flag_a_file_or_stdin(run):
    Path("c.txt").write_text("\ufeffZoë lives in Oslo")
    for context in ("--context=Zoë lives in Oslo", "--context-file=c.txt", "--context-file=-"):
        done = run("answer", "Where?", context, stdin="c.txt")
        assert done.stdout == "Where?\n  0.500  Oslo  [13:17]\n"


@pytest.mark.parametrize(
    ("header", "arguments"),
    [
        ("Question,Context", []),
        ("q,c", ["--question-column=q", "--context-column=c"]),
        ("q,c", ["--text-column=q", "--pair-column=c"]),
        ("q,c", ["Where?", "--text-column=c"]),
        ("question,c", ["--context=in =Oslo"]),
    ],
)
def test_answers_go_to_a_table(run, written, header, arguments):
    Path("in.csv").write_text(f"{header}\nWhere?,in =Oslo")
    run("answer", *arguments, "--file=in.csv", "--out=out.csv")
    names, row = written("out.csv")
    assert (names[2:6], row[2:6]) == (["answer", "score", "start", "end"], ["'=Oslo", "0.5", *"38"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["answer", "Where?"], "give --context"),
        (["answer", "Where?", "--context= "], "the context is empty"),
        (["answer", "Where?", "--context-file=in.csv", "--out=in.csv"], "would replace"),
        (["answer", "--file=in.csv"], "no context column"),
        (["rerank"], "give a query"),
        (["rerank", "", "a"], "the query is empty"),
        (["rerank", "q", "--file=in.csv", "--query-column=question"], "not both"),
        (["classify", "--file=in.csv"], "question,id"),
        (["classify", "--file=in.XLSX"], 'in.XLSX: workbooks are not read; save the sheet as "CSV'),
        (["embed", "a", "--model=sentiment"], "tritonpipe classify"),
    ],
)
def test_a_mistake_is_named(run, stand_in, arguments, message):
    Path("in.csv").write_text("question,id\na,1")
    done = run(*arguments)
    assert (done.status > 0, stand_in.requests) == (True, [])
    assert message in done.stderr
