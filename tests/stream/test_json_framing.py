import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tritonpipe.errors import InvalidInput
from tritonpipe.stream.json_framing import MAX_BYTES, by_brace, by_line

AWKWARD = st.text(st.sampled_from('{}"\\\n:é\u2028 '), max_size=6)
OBJECTS = st.lists(st.dictionaries(AWKWARD, AWKWARD | st.dictionaries(AWKWARD, st.integers())))


def cut(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def read(split, pieces):
    """Each document's fields, or its line if it is broken."""
    found = []
    for document in (document for group in split(pieces) for document in group):
        try:
            found.append(document.fields())
        except InvalidInput:
            found.append(document.line)
    return found


@given(
    OBJECTS, st.integers(1, 40), st.sampled_from(["", "\n", " \n\n"]), st.sampled_from([None, 0, 2])
)
def test_objects_are_found_however_they_are_laid_out_and_cut(objects, size, between, indent):
    text = between.join(json.dumps(each, indent=indent, ensure_ascii=False) for each in objects)
    assert read(by_brace, cut(text, size)) == objects


@given(OBJECTS, st.integers(1, 40))
def test_lines_are_found_however_they_are_cut(objects, size):
    text = "\n \n".join(json.dumps(each, ensure_ascii=False) for each in objects)
    assert read(by_line, cut(text, size)) == objects


@pytest.mark.parametrize("split", [by_line, by_brace])
@pytest.mark.parametrize(
    "broken",
    [
        *('{"a": [1, 2', '{"a": "open', '{"a":', "nonsense", "[1]", "}", '{"a": NaN}'),
        *('{"a": "\udcff"}', pytest.param('{"a": ' + "[" * 50_000 + "}", id="deep")),
        pytest.param('{"a": "' + "é" * (MAX_BYTES // 2) + '"}', id="long"),
    ],
)
def test_a_broken_document_spoils_no_other(split, broken):
    text = f'{{"n": 1}}\n\n{broken}\n{{"n": 2}}'
    assert read(split, cut(text, 4096)) == [{"n": 1}, 3, {"n": 2}]


def test_an_endless_line_is_not_kept():
    [document] = [d for group in by_line(["x" * 2**16] * 200) for d in group]
    assert len(document.text) < 2 * MAX_BYTES
