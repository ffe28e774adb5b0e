"""A long text in windows: what each window holds, and the limits on them."""

import math
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest
import torch
import transformers

from tests.support import SST2
from tests.support.in_process import TextPipeline
from tests.support.tiny_texts import save_text_model
from tritonpipe.errors import ConfigError, InvalidInput
from tritonpipe.text.excerpts import ExcerptReader
from tritonpipe.text.sequences import SequenceLayout, TextInput
from tritonpipe.text.tokenizing import TextTokenizer
from tritonpipe.text.windows import plan_windows, stitch

LONG = " ".join(f"Przybyszewski's café no. {number} is 好." for number in range(40))


@pytest.fixture(scope="module", params=[SST2, "FacebookAI/roberta-base"])
def tokenizers(request, tmp_path_factory):
    theirs = transformers.AutoTokenizer.from_pretrained(request.param)
    theirs.save_pretrained(folder := tmp_path_factory.mktemp("tokenizer"))
    return TextTokenizer(folder, {}, 64), theirs


@pytest.mark.parametrize("size", [1, 5, 16, 510])
def test_the_fewest_windows_cover_a_text_and_overlap(size):
    overlap = size // 4
    for length in range(size + 1, 6 * size, 1 + size // 16):
        windows = plan_windows([token // 3 for token in range(length)], size)
        assert len(windows) == math.ceil((length - overlap) / (size - overlap))
        assert (windows[0].start, windows[-1].stop) == (0, length)
        assert all(window.stop - window.start <= size for window in windows)
        assert all(a.stop - b.start >= overlap // 2 for a, b in pairwise(windows))
        assert size < 32 or all(window.start % 3 == 0 for window in windows)


@pytest.mark.parametrize(
    ("given", "repeated"),
    [
        (TextInput(LONG), ""),
        (TextInput("Which one?", LONG), "Which one?"),
        (TextInput(LONG, "It is good."), "It is good."),
        (TextInput(LONG, prompt="query: "), "query:"),
    ],
)
def test_windows_hold_all_the_tokens_of_transformers(tokenizers, given, repeated):
    ours, theirs = tokenizers
    whole = theirs(given.prompt + given.text, given.pair, return_offsets_mapping=True)
    windows = ours.windows(given, 64, limit=100)
    found = {token for w in windows for token in zip(w.ids, w.offsets, w.sequence_ids, strict=True)}
    columns = whole["input_ids"], whole["offset_mapping"], whole.sequence_ids()
    assert found == set(zip(*columns, strict=True))
    for window in windows:
        assert len(window.ids) <= 64
        assert window.sequence_ids.count(None) == whole.sequence_ids().count(None)
        assert (
            repeated.replace(" ", "").lower() in theirs.decode(window.ids).replace(" ", "").lower()
        )
        assert (window.total, window.truncated) == (len(whole["input_ids"]), False)
    assert ours.windows(given, 64, limit=len(windows)) == windows
    assert ours.windows(given, 64, limit=len(windows) - 1) is None


def test_a_pair_of_two_long_texts_is_marked_as_cut(tokenizers):
    windows = tokenizers[0].windows(TextInput(LONG, LONG), 64, limit=100)
    assert all(window.truncated and len(window.ids) <= 64 for window in windows)
    assert windows[-1].offsets[-2][1] == len(LONG)


def test_a_text_past_the_limit_is_refused_without_tokenising_it_all(tokenizers):
    text, real = LONG * 500, ExcerptReader._encode
    with mock.patch.object(ExcerptReader, "_encode", autospec=True, side_effect=real) as encode:
        assert tokenizers[0].windows(TextInput(text), 64, limit=10) is None
    assert sum(len(call.args[1]) for call in encode.call_args_list) < len(text) / 20


def test_windows_hand_over_where_they_agree():
    offsets = np.array([[(n, n + 1) for n in range(first, first + 12)] for first in (0, 4)])
    values = np.array([[1.0] * 12, [2, 2, 2, 2, 2, 1, 2, 2, 2, 2, 2, 2]])[..., None]
    joined, places = stitch(values, offsets, np.ones((2, 12), bool))
    assert places[:, 0].tolist() == list(range(16))
    assert joined[:, 0].tolist() == [1] * 10 + [2] * 6


def test_one_long_item_does_not_widen_the_rows_of_all():
    layout, sequences = SequenceLayout([1, 9, 1, 1]), np.arange(12 * 5).reshape(12, 5)
    assert layout.fold(sequences).shape == (4, 15)
    assert layout.unfold({"ids": layout.fold(sequences)})["ids"].tolist() == sequences.tolist()
    with pytest.raises(InvalidInput, match="ids: expected 3 sequences"):
        layout.unfold({"ids": np.zeros((4, 14))})


@pytest.mark.parametrize("count", [0, -1, 2**31 - 1])
def test_impossible_sequence_counts_are_refused(count):
    with pytest.raises(InvalidInput, match="sequence_count"):
        SequenceLayout.of({"tritonpipe.sequence_count": np.array([[1], [count]], np.int32)})


@pytest.mark.parametrize("problem", ["single_label_classification", "multi_label_classification"])
def test_a_classifier_merges_the_scores_of_its_windows(tmp_path, problem):
    save_text_model(tmp_path, max_position_embeddings=18, problem_type=problem)
    classify = TextPipeline(tmp_path, "text-classification", tmp_path)
    words = ["good"] * 14 + ["bad"] * 14  # Two windows of 16, which share 4.
    reference = transformers.pipeline("text-classification", str(tmp_path), device="cpu")

    def scores(labels):
        return [label["score"] for label in sorted(labels, key=lambda label: label["label"])]

    texts = [" ".join(words[:16]), " ".join(words[12:]), "film"]
    *parts, alone = (scores(reference(text, top_k=None)) for text in texts)
    parts = torch.tensor(parts)
    merged = parts.amax(0) if problem.startswith("multi") else parts.mean(0)
    short, long = classify("film", " ".join(words), long_text="window", truncate=False)
    assert scores(long["labels"]) == pytest.approx(merged.tolist(), abs=1e-5)
    assert scores(short["labels"]) == pytest.approx(alone, abs=1e-5)
    assert not long["truncated"]


def test_max_windows_counts_the_long_texts_of_a_whole_request(tmp_path):
    save_text_model(tmp_path, max_position_embeddings=18)
    keys = {"long_text": "window", "max_windows": 4}
    classify, two = TextPipeline(tmp_path, "text-classification", tmp_path, **keys), "good " * 28
    assert len(classify(two, two, *["bad"] * 10)) == 12
    with pytest.raises(InvalidInput, match=r"TEXT\[2\]: .* over 4 windows.*max_windows"):
        classify(two, two, two)


def test_a_task_that_can_not_merge_windows_refuses_them(tmp_path):
    save_text_model(tmp_path, "MaskedLM")
    with pytest.raises(ConfigError, match="fill-mask does not take long_text: window"):
        TextPipeline(tmp_path, "fill-mask", tmp_path, long_text="window")
    with pytest.raises(InvalidInput, match="long_text: fill-mask does not take window"):
        TextPipeline(tmp_path, "fill-mask", tmp_path)("[MASK]", long_text="window")
