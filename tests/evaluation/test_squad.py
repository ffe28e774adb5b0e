"""SQuAD's files, and its figures by arithmetic."""

import json

import pytest

from tritonpipe.errors import InvalidInput
from tritonpipe.evaluation.squad import SquadExample, read_squad, score_answers
from tritonpipe.tasks.question_answering import Answer, Answers


@pytest.mark.parametrize(
    ("given", "truths", "exact", "f1"),
    [
        ("The  Red Cross.", ["Geneva", "red cross"], 1, 1),
        ("in New York", ["New York City Hall"], 0, 2 * (2 / 3 * 2 / 4) / (2 / 3 + 2 / 4)),
        ("very very", ["very good"], 0, 0.5),
        ("Oslo", ["Bergen"], 0, 0),
        ("Oslo", [], 0, 0),
        (None, ["Oslo"], 0, 0),
        (None, [], 1, 1),
    ],
)
def test_an_answer_is_scored_by_its_words(given, truths, exact, f1):
    example = SquadExample("?", "", truths)
    result = Answers((Answer(given, 1, 0, 0),) if given else (), False)
    scores = score_answers([example, example], [result, None])
    assert (scores.total, scores.exact_match, scores.f1) == (1, exact, pytest.approx(f1))


def test_a_file_is_read_with_its_unanswerable_questions(tmp_path):
    qas = [
        {"question": "Who?", "answers": [{"text": "Zoë", "answer_start": 0}]},
        {"question": "Why?", "answers": [], "is_impossible": True},
    ]
    data = {"data": [{"paragraphs": [{"context": "Zoë left.", "qas": qas}]}]}
    (tmp_path / "dev.json").write_text(json.dumps(data), encoding="utf-8-sig")
    assert read_squad(tmp_path / "dev.json") == [
        SquadExample("Who?", "Zoë left.", ["Zoë"]),
        SquadExample("Why?", "Zoë left.", []),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("text,label", "Invalid JSON.*line 1"),
        ('{"data": [{"paragraphs": [{"qas": []}]}]}', "data.0.paragraphs.0.context is required"),
        ('{"data": []}', "no questions"),
    ],
)
def test_another_file_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "dev.json").write_text(text)
    with pytest.raises(InvalidInput, match=cause):
        read_squad(tmp_path / "dev.json")
