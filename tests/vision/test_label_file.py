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


@pytest.mark.parametrize(
    "text",
    [
        "id,name,color\n0,person,red\n1,dog,blue",
        "0,person,red\n1,dog,blue",
        "0, person, red\n1, dog, blue",
        "0,person,a note\n1,dog",
        "0;person;0,5\n1;dog;0,25\n;;",
        "0\tperson\t255\t0\t0\n1\tdog\t0\t1\t0",
        '0,"person","tall, or not"\n1,"dog","a pet"',
        "0,n00007846,person\n1,n02084071,dog",
        "dog,1,#0000ff\nperson,0,#ff0000",
        "supercategory,id,name\nanimal,1,dog\nhuman,0,person",
        "index,mid,display_name\n0,/m/01g317,person\n1,/m/0bt9lr,dog",
        ",Class ID,Class Name\n0,1,dog\n1,0,person",
        "sep=;\nlabel;class;count\n0;person;12\n1;dog;1",
        "name,r,g,b\nperson,220,20,60\ndog,119,11,32",
        "name,color\nperson,red\ndog,blue",
    ],
)
def test_other_columns_are_left_out(text):
    assert parse_labels(text) == ("person", "dog")


def test_ids_in_the_first_column_may_start_anywhere():
    for text in ("5,cat,red\n6,dog,blue", "5,cat\n6,dog"):
        assert parse_labels(text)[5:] == ("cat", "dog")


@pytest.mark.parametrize(
    "text",
    [
        "0,tench, Tinca tinca\n1,hen",
        "0, tench, Tinca tinca\n1, hen",
        "0: tench, Tinca tinca\n1: hen",
        "id,name\n0,tench, Tinca tinca\n1,hen",
        "tench, Tinca tinca,0\nhen,1",
        '0,"tench, Tinca tinca",fish\n1,hen,bird',
    ],
)
def test_a_comma_in_a_name_starts_no_column(text):
    assert parse_labels(text) == ("tench, Tinca tinca", "hen")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,name,color\n", "no labels"),
        ("0,,red\n1,,blue", "header line"),
        ("0,1,person\n1,2,dog", "header line"),
        ("cat,animal,red\ndog,animal,blue", "header line"),
        ("0,animal,cat\n1,animal,dog", "header line"),
        ("void,0,0,0\nperson,220,20,60", "header line"),
        ("id,colour,thing\n0,red,person\n1,blue,dog", "header line"),
        ("id,name,color\n0,a,red\n1,,blue", '"1,,blue"'),
        ("id,name,color\n0,a,b,red\n1,c,blue", "4 values for 3 columns"),
        ("My classes\n0,a,red\n1,b,blue\n2,c,green", '"My classes"'),
    ],
)
def test_a_table_whose_columns_are_in_doubt_is_refused(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_labels(text)
