import pytest

from tritonpipe.errors import InvalidInput
from tritonpipe.files.texts import Columns, read_table, read_texts


def table(tmp_path, content, columns=None):
    (tmp_path / "t").write_bytes(content if isinstance(content, bytes) else content.encode())
    examples = read_table(tmp_path / "t", columns or Columns(), labelled=True)
    return [(example.text, example.label) for example in examples]


@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"a, ""b""",1\nc,0\n',
        '\ufeffMy reviews\r\n\r\nLabel ; Sentence\r\n1;"a, ""b"""\r\n;\r\n0;c',
        'Reviews, March\ntext,label\n"a, ""b""",1\nc,0\n',
        'Input,,Truth\nid,text,label\n1,"a, ""b""",1\n2,c,0\n',
        'sentence\tlabel\na, "b"\t1\nc\t0\n',
        'sentence\tlabel\n"a, ""b"""\t1\nc\t0\n'.encode("utf-16"),
        '{"Text": "a, \\"b\\"", "label": 1}\n\n{"text": "c", "label": 0}',
    ],
)
def test_tables_are_read_as_people_save_them(tmp_path, content):
    assert table(tmp_path, content) == [('a, "b"', "1"), ("c", "0")]


def test_a_lone_quote_in_a_tsv_swallows_no_lines(tmp_path):
    assert table(tmp_path, 'text\tlabel\n"a\t1\nb"\t0\n') == [('"a', "1"), ('b"', "0")]


def test_other_column_names_can_be_given(tmp_path):
    assert table(tmp_path, "Body,Star Count\na,1", Columns("body", "Star Count")) == [("a", "1")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,1\nb,0", "no header line.*--text-column"),
        ("id,kind\n1,review\n2,bug", "no header line"),
        ("id,kind,body,tag\nA,bug,x,\nB,review,y,z\nC,bug,z,z", "no header line"),
        (",kind,body\n0,review,x\n1,bug,y", "no header line"),
        ("text,label\na,1\nb,", "line 3 has no label"),
        ("text,label\na,b,1", "line 2: 3 values for 2 columns"),
        ('{"text": "a", "label": 1}\n[1]', "line 2: not a JSON object"),
        ('{"text": ["a", "b"], "label": 1}', 'line 1: expected one text in "text"'),
    ],
)
def test_a_bad_table_says_where(tmp_path, content, message):
    with pytest.raises(InvalidInput, match=message):
        table(tmp_path, content)


@pytest.mark.parametrize("name", ["t.jsonl", "t.NDJSON", "t.json"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"text": "a"}, {"text": "b"}]', "but an array"),
        ('[\n  {\n    "text": "a"\n  }\n]', "but an array"),
        ('["id", "text", "label"]\n[1, "a", 0]', "but an array"),
        ("[]", "but an array"),
        ('"a"\n"b"', "not a JSON object"),
    ],
)
def test_other_json_is_refused_as_json(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InvalidInput, match=f"line 1 .*{message}; expected JSON Lines"):
        read_texts(tmp_path / name, Columns())


def test_a_table_may_have_other_columns(tmp_path):
    assert table(tmp_path, "id,text,label,source\n7,a,1,web") == [("a", "1")]


def test_a_line_that_is_not_utf8_is_refused_by_its_number(tmp_path):
    (tmp_path / "texts.txt").write_bytes(b"Good.\ncaf\xe9\n")
    with pytest.raises(InvalidInput, match=r"texts.txt: line 2: .*UTF-8"):
        read_texts(tmp_path / "texts.txt", Columns())
