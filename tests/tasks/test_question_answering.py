"""Answers from tiny models, with the stages chained in this process."""

import itertools

import pytest
import torch
import transformers

from tests.support.in_process import TextPipeline
from tests.support.tiny_texts import save_answering_model, save_text_model
from tritonpipe.errors import InvalidInput, ModelError

TASK = "question-answering"


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Its answers run from "good" to "film", and it reads 64 tokens at a time."""
    folder = tmp_path_factory.mktemp("qa")
    return TextPipeline(folder, TASK, save_answering_model(folder, max_position_embeddings=64))


def places(result):
    return [(answer["start"], answer["end"]) for answer in result["answers"]]


def scored_spans(folder, question, context, longest):
    """Every span by brute force, scored as the pipeline of transformers 4 did, best first."""
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(folder)
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(question, context)
    output = model(**{name: torch.tensor([row]) for name, row in tokens.items()})
    own = [index for index, text in enumerate(tokens.sequence_ids()) if text == 1]
    starts, ends = (
        dict(zip([0, *own], logits[0, [0, *own]].softmax(0).tolist(), strict=True))
        for logits in (output.start_logits, output.end_logits)
    )
    spans = [
        (starts[a] * ends[b], tokens.token_to_chars(a).start, tokens.token_to_chars(b).end)
        for a, b in itertools.combinations_with_replacement(own, 2)
        if b - a < longest
    ]
    return sorted(spans, reverse=True), starts[0] * ends[0]


@pytest.mark.parametrize("activation", ["gelu", "relu"], ids=["tuned pass", "transformers' pass"])
def test_answers_are_the_best_spans_of_transformers_logits(tmp_path, activation):
    save_text_model(tmp_path, "QuestionAnswering", hidden_act=activation)
    ask = TextPipeline(tmp_path, TASK, tmp_path, max_answer_tokens=3)
    pairs = [("good film?", "🙂 bad film good é film bad good"), ("bad", "film good bad film")]
    results = ask(*pairs, top_answers=6)
    sure = ask(*pairs, top_answers=100, handle_impossible_answer=True)
    for (question, context), result, kept in zip(pairs, results, sure, strict=True):
        spans, no_answer = scored_spans(tmp_path, question, context, longest=3)
        assert result["answers"] == [
            {"text": context[a:b], "score": pytest.approx(score, abs=1e-5), "start": a, "end": b}
            for score, a, b in spans[:6]
        ]
        assert places(kept) == [(a, b) for score, a, b in spans if score >= no_answer]


def test_an_answer_anywhere_in_a_long_context_comes_once_and_whole(ask):
    contexts = [f"{'bad ' * n}good bad bad film{' bad' * (150 - n)}" for n in range(151)]
    for n, result in enumerate(ask(*(("bad?", text) for text in contexts[::2]), top_answers=5)):
        assert places(result)[0] == (8 * n, 8 * n + 17)
        assert result["answers"][0]["score"] > 0.9
        assert len(set(places(result))) == 5
        assert not result["truncated"]


@pytest.mark.parametrize(("align", "text"), [(True, "goods bad films"), (False, "s bad film")])
def test_an_answer_takes_in_the_whole_of_its_first_and_last_word(tmp_path, align, text):
    save_answering_model(tmp_path, start="##s")
    ask = TextPipeline(tmp_path, TASK, tmp_path, align_to_words=align)
    [result] = ask(("bad?", "bad (goods bad films) bad"))
    assert result["answers"][0]["text"] == text


def test_a_context_is_cut_only_on_request(ask):
    [result] = ask(("bad?", "bad " * 100 + "good film"), long_text="truncate")
    assert result["truncated"]
    assert result["answers"][0]["end"] < 64 * 4


def test_the_answer_never_comes_from_the_question(ask):
    [result] = ask(("good film", "bad"), top_answers=5)
    assert [answer["text"] for answer in result["answers"]] == ["bad"]


def test_a_question_that_is_too_long_still_gets_each_answer_once(ask):
    [result] = ask(("bad " * 300, "bad good bad film bad bad bad bad"), top_answers=100)
    assert places(result)[0] == (4, 17)
    assert result["answers"][0]["score"] > 0.9


@pytest.mark.parametrize("context", ["", " \n"])
def test_an_empty_context_has_no_answers(ask, context):
    assert ask(("bad?", context)) == [{"answers": [], "truncated": False}]


def test_an_empty_question_is_refused(ask):
    with pytest.raises(InvalidInput, match=r"TEXT\[1\]: expected a question"):
        ask(("bad?", "good film"), (" ", "good film"))


def test_a_model_with_no_answering_head_is_refused(tmp_path):
    with pytest.raises(ModelError, match="not a trained question-answering model"):
        TextPipeline(tmp_path, TASK, save_text_model(tmp_path))
