"""Label files from spreadsheets and editors: each is read right, or refused with the cause."""

import pytest

from tritonpipe.errors import InvalidInput
from tritonpipe.vision.label_file import parse_labels


@pytest.mark.parametrize(
    "text",
    [
        "id,name\n0,person\n1,dog",
        "Class ID\tLabel\n0\tperson\n1\tdog",
        ",name\n0,person\n1,dog",
        'sep=;\n"0";"person"\n"1";"dog"\n;\n',
        "# Exported today\n0.0,person,\n1.0,dog,",
        "name,id\ndog,1\nperson,0",
        "# The classes\nperson\ndog",
        '// Exported\n{"0": "person", "1": "dog"}',
        "- person\n- dog",
        "[person, dog]",
        "person, dog",
    ],
)
def test_headers_comments_and_other_spellings_shift_no_class(text):
    assert parse_labels(text) == ("person", "dog")


@pytest.mark.parametrize(
    "names",
    [
        ("#", ",", "-", "0", "1", "#1"),
        ("[PAD]", "[UNK]"),
        ("tench, Tinca tinca", "class name"),
        ("type 0", "type 1"),
        ("1 way sign", "stop", "yield"),
    ],
)
def test_names_that_look_like_syntax_stay_names(names):
    assert parse_labels("\n".join(names)) == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("My classes\n0,a\n1,b", '"My classes"'),
        ("0,a\nNaN,b\n2,c", '"NaN,b"'),
        ("0,a\n1,\n2,c", '"1,"'),
        ("id,name\n", "no labels"),
        ('{"0": ""}', "empty name"),
        ("```\na\nb\n```", "Markdown"),
    ],
)
def test_a_line_that_does_not_fit_is_refused_by_name(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_labels(text)
