"""A table in and a table out, as every batch command does it."""

import os
import threading
import tracemalloc
from pathlib import Path

import pytest

from tritonpipe.client.transport import KeyRefused

RESULT = ["label", "score", "truncated", "error"]


def save(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def test_columns_values_and_order_are_kept(run, written):
    save("in.csv", 'Tickets\r\nID;Text;;note;note\r\n007;"Zoë\r\nleft";a; b ;c\r\n008;bad;;;')
    done = run("classify", "--file=in.csv", "--out=out.csv")
    assert (done.status, done.stdout) == (0, "")
    assert written("out.csv") == [
        ["ID", "Text", "", "note", "note", *RESULT],
        ["007", "Zoë\r\nleft", "a", " b ", "c", "Zoë", "0.5", "false", ""],
        ["008", "bad", "", "", "", "bad", "0.5", "false", ""],
    ]
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    run("classify", "--file=in.csv", "--out=out.jsonl")
    assert list(written("out.jsonl")[0])[:5] == ["ID", "Text", "column_3", "note", "note_2"]


def test_json_values_are_kept_and_late_keys_get_columns(run, written):
    save("in.jsonl", '{"id": 1, "text": "a", "m": {"k": [1, null]}}\n{"text": "b", "label": true}')
    run("classify", "--file=in.jsonl", "--out=out.jsonl")
    first, second = written("out.jsonl")
    assert (first["id"], first["m"], first["result_label"]) == (1, {"k": [1, None]}, "a")
    assert (second["label"], second["result_label"], len(second["labels"])) == (True, "b", 2)
    for source in (["--file=in.jsonl"], ["--text-column=text"]):
        run("classify", *source, "--out=out.tsv", stdin="in.jsonl")
        assert written("out.tsv") == [
            ["id", "text", "m", "label", "result_label", *RESULT[1:]],
            ["1", "a", '{"k": [1, null]}', "", "a", "0.5", "false", ""],
            ["", "b", "", "true", "b", "0.5", "false", ""],
        ]


def test_results_take_no_name_of_the_users(run, written):
    save("in.csv", "text,Label,result_label,error\na,1,2,3\n,4,5,6")
    done = run("classify", "--file=in.csv", "--out=out.csv")
    header, good, bad = written("out.csv")
    assert header[4:] == ["result_label_2", "score", "truncated", "result_error"]
    assert (good[:5], bad) == ([*"a123a"], ["", *"456", "", "", "", "the text is empty"])
    assert "result_label_2" in done.stderr


def test_a_bad_row_gets_an_error_and_fails_no_other(run, written):
    rows = [b"1, ", b"2,poison", b"3,a,b", b'4,"open', b"5,caf\xe9", b"6", b'7,"fine, too"']
    save("in.csv", b"\n".join([b"id,text", *rows]))
    done = run("classify", "--file=in.csv", "--out=out.csv")
    _, *bad, good = written("out.csv")
    assert (done.status, good) == (1, ["7", "fine, too", "fine,", "0.5", "false", ""])
    assert [row[1] for row in bad] == [" ", "poison", "a,b", '"open', "caf\ufffd", ""]
    causes = ["empty", "poison", "3 values", "quote", "UTF-8", "empty"]
    for number, (row, cause) in enumerate(zip(bad, causes, strict=True), 1):
        assert (row[0], row[2:5], cause in row[5]) == (str(number), ["", "", ""], True)
        assert f"line {number + 1}: " in done.stderr


def test_a_bad_json_line_fails_no_other(run, written):
    save("in.jsonl", '{"text": "cut\n{"text": null}\n{"text": [1]}\n{"text": "a", "x": "\\ud83d"}')
    assert run("classify", "--file=in.jsonl", "--out=out.jsonl").status == 1
    *bad, good = written("out.jsonl")
    assert [("error" in row, "label" in row) for row in bad] == [(True, False)] * 3
    assert (good["label"], good["x"]) == ("a", "\ud83d")


def test_an_empty_argument_is_an_error(run):
    done = run("classify", "", "good", "--json")
    assert (done.status, done.json[0]) == (1, {"text": "", "error": "the text is empty"})
    assert done.json[1]["labels"][0]["label"] == "good"


def test_text_stays_text_in_a_spreadsheet(run, written):
    save("in.csv", "text,=h\n=cmd() a,-5.5\n@b,+1e3\n-2+3,\t1\n+c, =1")
    run("classify", "--file=in.csv", "--out=out.csv")
    assert [row[:3] for row in written("out.csv")] == [
        ["text", "'=h", "label"],
        ["'=cmd() a", "-5.5", "'=cmd()"],
        ["'@b", "+1e3", "'@b"],
        ["'-2+3", "'\t1", "'-2+3"],
        ["'+c", "' =1", "'+c"],
    ]
    run("classify", "--file=in.csv", "--out=out.jsonl")
    assert written("out.jsonl")[0]["text"] == "=cmd() a"


def test_columns_that_the_first_result_brings_reach_the_rows_before_it(run, written):
    run("classify", "poison", "Ada wrote", "--model=people", "--out=out.csv")
    header, bad, good = written("out.csv")
    assert header == ["text", "entities", "truncated", "WORDS", "error"]
    assert (bad, good[2:]) == (["poison", "", "", "", "it is poison"], ["false", "2", ""])
    assert '"text": "Ada"' in good[1]


@pytest.mark.parametrize("out", ["in.csv", "sub/../in.csv", "soft.csv", "hard.csv"])
@pytest.mark.parametrize("source", [["--file=in.csv"], []])
def test_an_output_never_replaces_its_input(run, out, source):
    save("in.csv", "text\na")
    Path("soft.csv").symlink_to("in.csv")
    Path("hard.csv").hardlink_to("in.csv")
    done = run("classify", *source, "--out", out, stdin="in.csv")
    assert (done.status, "would replace the input" in done.stderr) == (1, True)
    assert Path("in.csv").read_text() == "text\na"


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("a.xlsx", "expected a .csv"),
        ("folder.csv", "is a folder"),
        ("nothing/a.csv", "can't write"),
    ],
)
def test_a_bad_output_fails_before_the_work(run, stand_in, out, message):
    Path("folder.csv").mkdir()
    done = run("classify", "a", "--out", out)
    assert (done.status > 0, message in done.stderr, stand_in.requests) == (True, True, [])


@pytest.mark.parametrize(
    "arguments",
    [
        ["classify", "a", "--model=nope"],
        ["classify", "--file=gone.csv"],
        ["classify", "--file=nothing"],
        ["classify", "", "guarded"],
        ["embed", "a", "--prompt-name=nope"],
    ],
)
def test_a_run_that_fails_at_its_start_keeps_an_earlier_output(run, stand_in, arguments):
    stand_in.raising["guarded"] = KeyRefused("refused the API key")
    save("out.csv", "earlier")
    assert run(*arguments, "--out=out.csv").status == 1
    assert Path("out.csv").read_text() == "earlier"


def test_an_interrupted_run_keeps_what_was_done(run, stand_in, written):
    stand_in.raising["100"] = KeyboardInterrupt()
    save("in.txt", "\n".join(map(str, range(200))))
    done = run("classify", "--file=in.txt", "--out=out.csv")
    assert (done.status > 0, "Stopped early" in done.stderr) == (True, True)
    assert [row[1] for row in written("out.csv")[1:]] == list(map(str, range(96)))


def test_a_replaced_output_keeps_its_permissions_and_its_link(run, written):
    save("real.csv", "earlier")
    Path("real.csv").chmod(0o600)
    Path("out.csv").symlink_to("real.csv")
    run("classify", "a", "--out=out.csv")
    assert (written("real.csv")[1][0], Path("real.csv").stat().st_mode & 0o777) == ("a", 0o600)


def test_a_pipe_is_answered_row_by_row(run, stand_in, written):
    os.mkfifo("in.csv")
    asked, infer = threading.Event(), stand_in.infer
    stand_in.infer = lambda *request: asked.set() or infer(*request)

    def feed():
        with Path("in.csv").open("w") as pipe:
            print("id,text\n1,first", file=pipe, flush=True)
            print("2,after" if asked.wait(60) else "2,unanswered", file=pipe)

    threading.Thread(target=feed, daemon=True).start()
    run("classify", "--file=in.csv", "--out=out.csv")
    assert [row[2] for row in written("out.csv")] == ["label", "first", "after"]


def test_rows_are_sent_in_batches(run, stand_in):
    save("in.txt", "a\n" * 70)
    run("classify", "--file=in.txt", "--out=out.csv")
    assert sorted(size for _, size, _ in stand_in.requests) == [6, 32, 32]


@pytest.mark.slow
def test_neither_good_rows_nor_bad_ones_are_held_in_memory(run):
    save("in.csv", "id,text\n" + f"{'7' * 4000},\n" * 2000 + f"{'7' * 4000},a\n" * 2000)
    run("classify", "a")  # Imports take memory too.
    tracemalloc.start()
    run("classify", "--file=in.csv", "--out=out.csv")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < Path("in.csv").stat().st_size / 3


def test_cut_texts_are_reported_once(run, stand_in):
    done = run("classify", "short", "long " * 20, "longer " * 20, "--long-text=truncate")
    [notice] = done.stderr.splitlines()
    assert all(part in notice for part in ("2 texts", "text 2", "long_text", "--long-text window"))
    assert stand_in.requests[0][2]["long_text"] == "truncate"


def test_only_a_cut_pair_is_told_that_windows_may_cut_it_too(run):
    pair = run("rerank", "long " * 20, "longer " * 20, "--long-text=window")
    assert "only if both of its texts are long" in pair.stderr
    save("in.csv", f"text,pair\n{'long ' * 20},\n")
    assert "give --long-text window" in run("classify", "--file=in.csv").stderr
