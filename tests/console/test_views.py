import base64
import io
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from tests.support.pictures import encoded
from tritonpipe.console.views import VIEWS, draw
from tritonpipe.console.views.scene import Scene

GREY = np.full((100, 200, 3), 128, np.uint8)
MARKUP = '<script>"a" & b</script>'
FASTDEPLOY = {"boxes": [[1, 2, 30, 40], [5, 6, 70, 80]], "scores": [0.3, 0.9], "label_ids": [0, 1]}


def as_json(document):
    return {"out": np.array([[json.dumps(document).encode()]], dtype=object)}


def drawn(outputs, view="auto", **scene):
    html = draw(Scene(outputs, **scene), view)
    return ElementTree.fromstring(re.sub(r"(<img[^>]*)>", r"\1/>", f"<div>{html}</div>"))


def words(page, path):
    return ["".join(element.itertext()) for element in page.iterfind(f".//{path}")]


def bars(page):
    return words(page, "div[@class='caption']/span")


def pixels(page):
    [source] = [image.get("src") for image in page.iter("img")]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))), int)


def test_our_boxes_are_drawn_where_they_are_and_listed():
    found = {"label": MARKUP, "class_id": 0, "score": 0.5, "box": [50, 40, 150, 90]}
    page = drawn(as_json({"detections": [found]}), picture=GREY)
    assert words(page, "td") == [MARKUP, "0.500", "50", "40", "150", "90"]
    changed = abs(pixels(page) - 128).max(axis=2) > 40  # Shown 3.2 times as large.
    assert np.flatnonzero(changed[200])[[0, -1]] == pytest.approx([160, 480], abs=2)
    assert np.flatnonzero(changed[:, 400])[-1] == pytest.approx(288, abs=2)
    assert words(drawn(as_json({"detections": []})), "p") == ["Nothing was found."]


@pytest.mark.parametrize(
    ("filters", "labels"),
    [
        ({}, ["1", "Cat"]),
        ({"score_threshold": 0.9}, ["1"]),
        ({"classes": ["cat"]}, ["Cat"]),
        ({"classes": ["0"]}, ["Cat"]),
    ],
)
def test_fastdeploys_boxes_are_named_sorted_and_filtered(filters, labels):
    page = drawn(as_json(FASTDEPLOY), picture=GREY, names=["Cat"], **filters)
    assert words(page, "td[1]") == labels
    assert not bars(page)


def test_the_four_ssd_layers_become_boxes_in_pixels():
    layers = {
        "num_detections": np.array([[1.0]]),
        "detection_scores": np.array([[0.8, 0.7]]),
        "detection_classes": np.array([[3.0, 4.0]]),
        "detection_boxes": np.array([[[0.1, 0.2, 0.5, 0.6], [0, 0, 1, 1]]]),
    }
    assert words(drawn(layers, picture=GREY), "td") == ["3", "0.800", "40", "10", "120", "50"]


@pytest.mark.parametrize(
    ("values", "shown"), [([4.2], ["4.200"]), ([0.5, -3], ["0.500", "-3.000"])]
)
def test_values_outside_0_to_1_are_not_percentages(values, shown):
    labels = [{"label": "stars", "score": value} for value in values]
    page = drawn(as_json({"labels": labels, "truncated": False}))
    assert (words(page, "td[2]"), bars(page)) == (shown, [])


def test_labels_fillers_and_logits_become_bars():
    page = drawn(as_json({"labels": [{"label": MARKUP, "score": 0.75}], "truncated": True}))
    assert bars(page) == [MARKUP, "75.0%"]
    assert page.find(".//span[@class='score']").get("style") == "width:75.00%"
    assert "too long" in words(page, "p")[0]

    masks = [[{"token": t, "token_id": 1, "score": s}] for t, s in (("a", 0.5), ("b", 0.25))]
    page = drawn(as_json({"masks": masks, "truncated": False}))
    assert (words(page, "h3"), bars(page)) == (["Mask 1", "Mask 2"], ["a", "50.0%", "b", "25.0%"])

    page = drawn({"logits": np.log([[2.0, 6.0]])}, names=["no", "yes"])
    assert bars(page) == ["yes", "75.0%", "no", "25.0%"]


def test_entities_are_marked_by_code_point():
    text = f"\N{GRINNING FACE} Zoë of {MARKUP}!"
    entities = [
        {"label": MARKUP, "score": 0.5, "text": MARKUP, "start": 9, "end": len(text) - 1},
        {"label": "PER", "score": 0.9, "text": "Zoë", "start": 2, "end": 5},
    ]
    page = drawn(as_json({"entities": entities, "truncated": False}), text=text)
    assert [(mark.text, mark[0].text, mark.tail) for mark in page.iter("mark")] == [
        ("Zoë", "PER", " of "),
        (MARKUP, MARKUP, "!"),
    ]


RED = np.zeros((16, 32, 3), np.uint8) + np.uint8([255, 0, 0])


@pytest.mark.parametrize(
    "output",
    [
        RED[None],
        RED.transpose(2, 0, 1) / 255,
        RED / 127.5 - 1,
        np.array([encoded(RED)], dtype=object),
        np.array([base64.b64encode(encoded(RED)).decode()], dtype=object),
    ],
)
def test_a_picture_output_is_shown_in_any_encoding_or_layout(output):
    shown = pixels(drawn({"out": output}))
    assert shown.shape == (320, 640, 3)
    assert shown[100, 100] == pytest.approx([255, 0, 0], abs=3)


LEFT_QUARTER = np.tile(np.arange(16) < 4, (16, 1))


@pytest.mark.parametrize(
    "outputs",
    [
        {"mask": LEFT_QUARTER},
        {"mask": np.where(LEFT_QUARTER, 0.9, 0.2)[None, None]},
        {"segments": np.stack([~LEFT_QUARTER, LEFT_QUARTER]).astype(float)[None]},
        as_json({"label_map": LEFT_QUARTER.ravel().astype(int).tolist(), "shape": [16, 16]}),
    ],
)
def test_a_mask_is_laid_over_the_picture(outputs):
    page = drawn(outputs, picture=GREY)
    assert words(page, "td") == ["0", "75.0%", "1", "25.0%"]
    assert (np.ptp(pixels(page)[100, [150, 170]], axis=1) > 30).tolist() == [True, False]


def test_all_else_is_shown_as_tensors_unless_a_view_is_chosen():
    outputs = {MARKUP: np.float32([[0.25, 0.75]]), "b": np.array([MARKUP, b"\xff"], dtype=object)}
    page = drawn(outputs)
    assert words(page, "h3") == [f"{MARKUP} FP32 [1, 2]", "b BYTES [2]"]
    assert words(page, "pre") == ["[[0.25, 0.75]]", f"{MARKUP}\n1 bytes that are not text: ff"]
    assert bars(drawn(outputs, "labels")) == ["1", "75.0%", "0", "25.0%"]
    assert words(drawn(outputs, "entities"), "p") == ["These outputs hold no entities."]
    assert len(draw(Scene({"big": np.zeros((1000, 1000))}))) < 1000


KEYS = "detections labels masks truncated entities boxes scores label_ids label_map shape label"
DOCUMENTS = st.recursive(
    st.none() | st.floats() | st.integers() | st.just(MARKUP),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from([*KEYS.split(), "score", "start"]), inner)
    ),
    max_leaves=12,
)
NUMBERS = arrays.arrays(
    st.sampled_from([np.float32, np.int64, bool]),
    st.lists(st.sampled_from([0, 1, 3, 4, 8]), max_size=4).map(tuple),
)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(DOCUMENTS, st.dictionaries(st.sampled_from(["boxes", "scores", "mask"]), NUMBERS))
def test_any_outputs_can_be_drawn_in_any_view(document, numbers):
    for view in VIEWS:
        page = drawn(as_json(document) | numbers, view)
        assert page.find("section") is not None
        assert page.find(".//script") is None


def test_an_embedding_shows_its_length_its_norm_and_the_sign_of_each_value():
    values = np.zeros((1, 100), np.float32)
    values[0, [1, 64]] = 3, -4
    page = drawn({"EMBEDDING": values})
    assert words(page, "td") == ["EMBEDDING", "100", "5", "-4", "3"]
    cells = pixels(page)[4::8, 4::8]
    assert cells.shape[:2] == (2, 64)
    assert np.argwhere(cells[..., 0] - cells[..., 2] > 50).tolist() == [[0, 1]]
    assert np.argwhere(cells[..., 2] - cells[..., 0] > 50).tolist() == [[1, 0]]


def test_attributes_get_columns_and_stay_text():
    attributes = {"breed": {"label": MARKUP, "score": 0.25}, "look": {"embedding": [0, 1, 0]}}
    plain = {"label": "dog", "class_id": 0, "score": 0.5, "box": [1, 2, 3, 4]}
    found = [plain | {"attributes": attributes}, plain]
    page = drawn(as_json({"detections": found, "crops_truncated": {"look": 1}}), picture=GREY)
    assert words(page, "th")[6:] == ["breed", "look"]
    assert words(page, "td")[6:8] == [f"{MARKUP} 0.250", "3 values"]
    assert words(page, "td")[14:] == ["", ""]
    assert "look: max_crops left out 1." in "".join(page.itertext())


def test_a_text_embedding_shows_its_token_count_and_that_it_was_cut():
    outputs = {"EMBEDDING": np.float32([[3, 4]]), "TOKEN_COUNT": np.int32([[16]])}
    page = drawn(outputs | {"TRUNCATED": np.array([[True]])}, offers_windows=True)
    assert (words(page, "td")[-1], words(page, "pre")) == ("16", ["[3, 4]"])
    assert "Set long_text to window" in words(page, "p[@class='cut']")[0]
    assert not words(drawn(outputs | {"TRUNCATED": np.array([[False]])}), "p[@class='cut']")


def test_documents_are_listed_best_first():
    outputs = {"SCORE": np.float32([[0.25], [0.75]]), "TRUNCATED": np.array([[True], [False]])}
    page = drawn(outputs, pairs=["first", MARKUP])
    assert words(page, "td") == ["1", MARKUP, "1", "0.7500", "2", "first (cut)", "0", "0.2500"]


def test_the_best_answer_is_marked_in_its_context_where_answers_overlap():
    context = f"\N{GRINNING FACE} to Ada Lovelace {MARKUP}"
    answers = [
        {"text": "Ada Lovelace", "score": 0.5, "start": 5, "end": 17},
        {"text": "to Ada", "score": 0.25, "start": 2, "end": 8},
    ]
    [result] = as_json({"answers": answers, "truncated": False}).values()
    outputs = {"RESULT": result, "ANSWER": np.array([[b"Ada Lovelace"]], object)}
    page = drawn(outputs, text="Who?", pairs=[context])
    assert [(mark.text, mark.tail) for mark in page.iter("mark")] == [
        ("Ada Lovelace", f" {MARKUP}")
    ]
    assert words(page, "td[1]") == ["Ada Lovelace", "to Ada"]


def test_on_a_phone_a_caption_moves_down_its_box_to_clear_a_better_one():
    boxes = [[10, 20, 90, 90], [12, 21, 80, 90], [150, 20, 190, 90], [10, 20, 90, 24]]
    found = [{"label": "cup", "class_id": 0, "score": 0.5, "box": box} for box in boxes]
    page = drawn(as_json({"detections": found}), picture=GREY)
    styles = [each.get("style") for each in page.iterfind(".//div[@class='box-caption']")]
    assert [style.partition("--row:")[2] for style in reversed(styles)] == ["0", "1", "0", "0"]
