"""Custom steps, run with no server through `tritonpipe.testing`."""

import io
import json
import textwrap

import numpy as np
import pytest
from PIL import Image

from tests.support import ROOT
from tritonpipe import Detection, Detections
from tritonpipe.errors import ConfigError, InvalidInput, ModelError
from tritonpipe.repository.check import check_repository
from tritonpipe.repository.render import render
from tritonpipe.repository.spec_file import load_spec
from tritonpipe.repository.writing import write
from tritonpipe.testing import load_stage

EXAMPLE = ROOT / "examples" / "steps"
NOISE = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
PERSON, CAT = (
    Detection("person", 1, 0.75, (0, 0, 30, 40)),
    Detection("cat", 17, 0.5, (30, 0, 60, 9)),
)
FOUND = Detections(60, 40, (PERSON, CAT))
PRELUDE = "from dataclasses import replace\nimport numpy as np\nimport tritonpipe\n"


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def pixels_of(data):
    return np.asarray(Image.open(io.BytesIO(data)))


@pytest.fixture
def project(tmp_path):
    def make(code, keys="before: s.py:f", task="text-classification"):
        (tmp_path / "s.py").write_text(PRELUDE + textwrap.dedent(code))
        spec = f"pipelines:\n  p: {{task: {task}, model: m, {keys}}}"
        (tmp_path / "pipelines.yaml").write_text(spec)
        write(render(load_spec(tmp_path / "pipelines.yaml")), tmp_path / "models")
        assert check_repository(tmp_path / "models") == []
        return tmp_path

    return make


@pytest.fixture
def step(project):
    return lambda *arguments: load_stage("p_f", project(*arguments))


def giving(outputs):
    return f"before: {{function: s.py:f, outputs: {outputs}}}"


def test_the_cleaning_example():
    clean = load_stage("sentiment_clean", EXAMPLE)
    good, empty, broken = clean.batch(
        [{"TEXT": ["<p>Fish &amp;\n chips</p>", "é"]}, {"TEXT": ["a", "<br>"]}, {"TEXT": [b"\xff"]}]
    )
    assert good["TEXT"].tolist() == [[b"Fish & chips"], ["é".encode()]]
    assert type(empty) is type(broken) is InvalidInput
    assert str(empty) == "item 1: step clean.py:clean: there is no text outside the markup"
    assert str(broken) == "TEXT[0]: invalid UTF-8 at byte 0"


@pytest.mark.parametrize("picture", [{"IMAGE": [png(NOISE)]}, {"PIXELS": [NOISE]}])
def test_the_blurring_example_hides_persons_only(picture):
    reply = load_stage("objects_blur_persons", EXAMPLE)(DETECTIONS=[FOUND], **picture)
    grey = pixels_of(reply["BLURRED"][0, 0]).mean(axis=2)
    assert reply["PERSONS"].tolist() == [[1]]
    assert grey[:, :28].std() < 10 < 30 < grey[:, 32:].std()


@pytest.mark.parametrize(
    ("outputs", "returned", "cause"),
    [
        ("TEXT", "None", "output TEXT is declared but was not produced"),
        ("TEXT", "{'txet': text}", "output TEXT is declared but was not produced"),
        ("TEXT", "5", r"output TEXT is declared BYTES \[1\], but came as int"),
        ("TEXT", "[text, text]", r"but came as shape \[2\]"),
        ("TEXT", "{'TEXT': text, 'N': 1}", 'output "N" was produced but is not declared'),
        ("{TEXT: , N: INT32}", "(text,)", "output N is declared but was not produced"),
        ("{TEXT: , N: INT32}", "text", "expected a dict or a tuple of TEXT, N"),
        ("{N: INT32}", "0.5", "but came as float64"),
        ("{N: INT32}", "'5'", "but came as str"),
        ("{N: UINT8}", "256", "out of its range"),
        ("{N: {type: FP32, dims: [-1, 2]}}", "[[1, 2, 3]]", r"came as shape \[1, 3\]"),
        ("TEXT", "1 / 0", "raised ZeroDivisionError at line 4"),
        ("TEXT", "__import__('sys').exit(1)", "raised SystemExit"),
    ],
)
def test_a_wrong_result_is_an_error_that_names_the_step(step, outputs, returned, cause):
    with pytest.raises(ModelError, match=f"step s.py:f.*{cause}"):
        step(f"def f(text): return {returned}", giving(outputs))(TEXT=["a"])


def test_items_of_different_sizes_are_padded(step):
    outputs = "{WORDS: {type: BYTES, dims: -1}, SPANS: {type: FP32, dims: [-1, 2]}}"
    code = "def f(text): return {'words': text.split(), 'spans': [(1, 2)] * len(text.split())}"
    reply = step(code, giving(outputs))(TEXT=["a b", ""])
    assert reply["WORDS"].tolist() == [[b"a", b"b"], [b"", b""]]
    assert reply["SPANS"].tolist() == [[[1, 2], [1, 2]], [[0, 0], [0, 0]]]


def test_a_function_of_lists_sees_a_whole_batch_and_one_failure_stays_alone(step):
    batched = step("""
        def f(text: list[str]) -> list[str]:
            assert "bad" not in text
            return [f"{item} of {len(text)}" for item in text]
    """)
    first, second = batched.batch([{"TEXT": ["a", "b"]}, {"TEXT": ["c"]}])
    assert (first["TEXT"].tolist(), second["TEXT"].item()) == (
        [[b"a of 3"], [b"b of 3"]],
        b"c of 3",
    )
    good, bad = batched.batch([{"TEXT": ["a"]}, {"TEXT": ["bad"]}])
    assert (good["TEXT"].item(), type(bad)) == (b"a of 1", ModelError)


def test_a_function_of_lists_must_answer_every_item(step):
    with pytest.raises(ModelError, match="gave 1 results for 2 items"):
        step("def f(text: list[str]): return text[:1]")(TEXT=["a", "b"])


def test_an_absent_pair_is_empty(step):
    upper = step("def f(text_pair): return text_pair.upper()")
    assert upper(TEXT=["a"])["TEXT_PAIR"].item() == b""
    assert upper(TEXT=["a"], TEXT_PAIR=["b"])["TEXT_PAIR"].item() == b"B"


def test_options_take_the_types_of_their_parameters(step):
    code = "def f(text, times: int, loud=False, *, end: str): return repr((times, loud, end))"
    keys = "before: {function: s.py:f, options: {times: 2, loud: yes, end: 007}}"
    assert step(code, keys)(TEXT=["a"])["TEXT"].item() == b"(2, True, '007')"
    with pytest.raises(ConfigError, match="option times: expected a valid integer"):
        step(code, keys.replace("times: 2", "times: x"))


def test_new_detections_bring_their_typed_forms_along(step):
    code = "def f(detections): return replace(detections, detections=detections.detections[1:])"
    reply = step(code, "after: s.py:f", "detection")(DETECTIONS=[FOUND, Detections(1, 1, ())])
    assert json.loads(reply["DETECTIONS"][0, 0])["detections"][0]["label"] == "cat"
    assert reply["BOXES"].tolist() == [[[30, 0, 60, 9]], [[0, 0, 0, 0]]]
    assert (reply["CLASS_IDS"].tolist(), reply["COUNT"].tolist()) == ([[17], [-1]], [[1], [0]])


def test_a_new_result_brings_its_label_along(step):
    code = "def f(result): return replace(result, labels=result.labels[::-1])"
    labels = [{"label": "a", "score": 0.75}, {"label": "b", "score": 0.25}]
    reply = step(code, "after: s.py:f")(RESULT=[json.dumps({"labels": labels, "truncated": False})])
    assert (reply["LABEL"].item(), reply["SCORE"].item()) == (b"b", 0.25)


def test_steps_go_around_fill_mask(step):
    code = "def g(text): return text\ndef f(result): return result.masks[0][0].token"
    keys = "before: s.py:g, after: {function: s.py:f, outputs: {BEST: BYTES}}"
    result = {"masks": [[{"token": "Paris", "token_id": 1, "score": 0.5}]], "truncated": False}
    assert step(code, keys, "fill-mask")(RESULT=[json.dumps(result)])["BEST"].item() == b"Paris"


def test_a_function_never_sees_padding(step):
    keys = "after: {function: s.py:f, outputs: {N: INT32}}"
    count = step("def f(scores): return len(scores)", keys, "detection")
    assert count(SCORES=[[0.5, 0.5], [0.5, 0]], COUNT=[2, 1])["N"].tolist() == [[2], [1]]


@pytest.mark.parametrize("picture", [{"IMAGE": [png(NOISE)]}, {"PIXELS": [NOISE]}])
@pytest.mark.parametrize(
    "code", ["def f(image): return image", "def f(image: bytes): return image"]
)
def test_a_picture_passes_unharmed_in_every_form(step, picture, code):
    reply = step(code, "before: s.py:f", "detection")(**picture)
    assert (pixels_of(reply["IMAGE"][0, 0]) == NOISE).all() and (reply["PIXELS"][0] == NOISE).all()


def test_pixels_that_the_caller_shrank_come_at_the_size_of_the_boxes(step):
    same = step("def f(image): return image", "before: s.py:f", "detection")
    assert same({"source_size": "120x80"}, PIXELS=[NOISE])["PIXELS"].shape == (1, 80, 120, 3)


@pytest.mark.parametrize("limit", ["max_image_pixels", "max_request_pixels", "max_image_bytes"])
def test_the_pipelines_limits_hold_before_a_step_decodes(step, limit):
    limited = step("def f(image): return image", f"before: s.py:f, {limit}: 99", "detection")
    with pytest.raises(InvalidInput, match="99"):
        limited(IMAGE=[png(NOISE)])


def test_a_function_of_an_installed_module_needs_no_file(project):
    folder = project("", "before: {function: 'html:unescape', inputs: TEXT}")
    assert load_stage("p_unescape", folder / "models")(TEXT=["&lt;"])["TEXT"].item() == b"<"


@pytest.mark.parametrize(
    ("code", "keys", "cause"),
    [
        ("def clean(text): ...", "before: s.py:claen", 'did you mean "clean"'),
        ("def f(txet): ...", "before: s.py:f", 'unknown input "txet"; did you mean "text"'),
        ("def f(label): ...", "before: s.py:f", "here there are TEXT, TEXT_PAIR"),
        ("def f(text, label): ...", "after: s.py:f", "needs `outputs`"),
        ("def f(text): ...", "after: s.py:f", "replace one of LABEL, SCORE, RESULT"),
        ("def f(text): ...", giving("NEW"), "a new name and a type"),
        ("def f(text): ...", giving("{token_ids: INT64}"), "a new name and a type"),
        ("def f(text): ...", giving("{TEXT: FP32}"), "must stay BYTES"),
        ("def f(text): ...", giving("{N: {tpye: FP32}}"), 'did you mean "type"'),
        ("def f(text): ...", "before: {function: s.py:f, output: X}", 'did you mean "outputs"'),
        ("def f(text): ...", "before: {function: s.py:f, name: ../x}", "ASCII letters"),
        ("def f(text): ...", "before: [s.py:f, s.py:f]", "two models would be named p_f"),
        ("def f(text): ...", "after: {function: s.py:f, outputs: RESULT}", "nothing reads"),
        ("def f(text:", "before: s.py:f", r"s\.py:4"),
    ],
)
def test_a_step_that_cannot_be_wired_is_refused_by_render(project, code, keys, cause):
    with pytest.raises(ConfigError, match=f"pipelines.yaml:2: .*{cause}"):
        project(code, keys)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import nowhere\ndef f(text): ...", "No module named 'nowhere'"),
        ("def f(text: int): ...", "TEXT can't be given as int"),
        ("def f(text, *, more): ...", "can't be called with TEXT"),
    ],
)
def test_a_function_that_cannot_be_called_is_refused_at_load(step, code, cause):
    with pytest.raises(ConfigError, match=cause):
        step(code)


def test_one_of_our_own_stages_runs_with_no_server():
    postprocess = load_stage("objects_postprocess", ROOT / "model_repository")
    layers = {
        "num_detections": [2],
        "detection_scores": [[0.9, 0.6]],
        "detection_classes": [[17, 1]],
        "detection_boxes": [[[0, 0, 0.5, 0.25], [0.5, 0.5, 1, 1]]],
        "IMAGE_SIZE": [[100, 200]],
    }
    assert postprocess(**layers)["CLASS_IDS"].tolist() == [[17, 1]]
    assert postprocess({"score_threshold": 0.7}, **layers)["BOXES"].tolist() == [[[0, 0, 50, 50]]]
    with pytest.raises(InvalidInput, match=r"IMAGE_SIZE: expected the shape \[-1, 2\]"):
        postprocess(**layers | {"IMAGE_SIZE": [[1]]})
    with pytest.raises(ConfigError, match="there are: objects_detector"):
        load_stage("objects", ROOT)
