"""`/pipelines/NAME` and `/openapi.json`, with curl and httpx, on a real Triton."""

import base64
import json
import shutil
import subprocess

import jsonschema
import pytest
from fastapi.openapi.models import OpenAPI

from tests.support.pictures import encoded, noise
from tests.support.rest import KEY, TEXTS
from tests.support.seeded import SIDE, SeededYolo

PIXELS = noise(SIDE, SIDE)
PNG = encoded(PIXELS)
IN_BASE64 = base64.b64encode(PNG).decode()


@pytest.fixture
def curl(url, tmp_path):
    if not shutil.which("curl"):
        pytest.skip("needs curl")
    (tmp_path / "photo.png").write_bytes(PNG)
    (tmp_path / "text.txt").write_text("good film\r\n", "utf-16")

    def call(path, *arguments):
        command = ["curl", "-sS", "--noproxy", "*", "-H", f"Authorization: Bearer {KEY}"]
        return json.loads(subprocess.check_output([*command, *arguments, url + path], cwd=tmp_path))

    return call


def assert_boxes(result, pixels=PIXELS, threshold=0.5, classes=(0, 1, 2)):
    expected = [row for row in SeededYolo().detect(pixels, threshold, 0.3) if row[1] in classes]
    assert len(result["detections"]) == len(expected) > 0
    for found, (score, class_id, box) in zip(result["detections"], expected, strict=True):
        assert found.keys() == {"label", "class_id", "score", "box"}
        assert (found["class_id"], found["score"]) == (class_id, pytest.approx(score, abs=1e-3))
        assert found["box"] == pytest.approx(box, abs=0.1)


@pytest.mark.parametrize(
    "arguments",
    [
        ["-F", "file=@photo.png"],
        ["--data-binary", "@photo.png"],
        ["--data-binary", "@photo.png", "-H", "Content-Type: application/json"],
        ["--data-binary", "@photo.png", "-H", "Transfer-Encoding: chunked"],
        ["--data-binary", "@photo.png", "-H", "Expect: 100-continue", "-H", "Content-Type:"],
        ["-d", json.dumps({"file": IN_BASE64})],
    ],
    ids=["form", "body", "wrong type", "chunked", "expect", "base64"],
)
def test_curl_sends_a_picture_in_any_way(curl, arguments):
    assert_boxes(curl("/pipelines/objects", *arguments))


@pytest.mark.parametrize(
    "arguments",
    [
        ["-d", '{"text": "good film"}'],
        ["-d", "good film"],
        ["-F", "text=good film"],
        ["-F", "file=@text.txt"],
        ["--data-binary", "@text.txt"],
    ],
)
def test_curl_sends_a_text_in_any_way(curl, vector_of, arguments):
    expected = {"embedding": vector_of("good film"), "token_count": 4, "truncated": False}
    assert curl("/pipelines/vectors", *arguments) == expected


def test_plain_text_is_read_as_json_only_if_it_starts_with_a_key(api, vector_of):
    for body, text in (("{good} film", "{good} film"), ('{"text": "good"}', "good")):
        reply = api.post("/pipelines/vectors", content=body, headers={"Content-Type": "text/plain"})
        assert reply.json()["embedding"] == vector_of(text)


def test_a_combined_pipeline_answers_by_member(curl, vector_of):
    found = curl("/pipelines/both", "-F", "file=@photo.png", "-F", "text=bad film")
    assert list(found) == ["objects", "vectors"]
    assert_boxes(found["objects"])
    assert found["vectors"] == {
        "embedding": vector_of("bad film"),
        "token_count": 4,
        "truncated": False,
    }


def test_the_query_string_holds_parameters(api):
    found = api.post("/pipelines/objects?score_threshold=0.8&classes=ant&classes=cat", content=PNG)
    assert_boxes(found.json(), threshold=0.8, classes=(0, 2))


def test_a_field_may_hold_a_parameter_too(api, curl):
    found = curl("/pipelines/objects", "-F", "file=@photo.png", "-F", "score_threshold=0.8")
    assert_boxes(found, threshold=0.8)
    found = api.post("/pipelines/objects", json={"file": IN_BASE64, "classes": ["ant", 2]})
    assert_boxes(found.json(), classes=(0, 2))


def test_several_files_give_a_list_whose_steps_outputs_have_no_padding(api):
    pictures = [PIXELS, noise(SIDE, SIDE, 1)]
    files = [("file", encoded(picture)) for picture in pictures]
    results = api.post("/pipelines/objects", files=files).json()
    assert len({len(result["detections"]) for result in results}) == 2
    for result, picture in zip(results, pictures, strict=True):
        assert_boxes(result, picture)
        kinds = [found["class_id"] for found in result["detections"]]
        assert result["outputs"] == {"RAW": "/wA=", "KINDS": kinds, "NOTHING": None}


def test_one_text_is_paired_with_each_of_a_list(api, score_of):
    results = api.post("/pipelines/relevance", json={"text": "film", "text_pair": TEXTS}).json()
    expected = [score_of("film", text) for text in TEXTS]
    assert [result["score"] for result in results] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("objects", b"", 400, "the body is empty; objects takes a picture as file"),
        ("objects", b"no picture", 400, "file: "),
        ("objects", {"text": "good"}, 400, "objects takes a picture as file; got text"),
        ("objects", {"file": "photos/a.png"}, 400, "no URL or path is opened"),
        ("objects", {"url": "photo.png"}, 400, 'unknown field "url"'),
        ("objects", {"file": [IN_BASE64, "AAAA"]}, 400, "file[1]: "),
        ("objects?treshold=0.5", PNG, 400, 'did you mean "score_threshold"'),
        ("objects?conf=0.5", PNG, 400, 'unknown parameter "conf" (objects takes score_threshold'),
        ("vectors?candidate_labels=a,b", b"good", 400, 'unknown parameter "candidate_labels"'),
        ("objects?score_threshold=nan", PNG, 400, "parameter score_threshold: expected"),
        ("objects?timeout=1", PNG, 400, "Triton's own"),
        ("vectors?prompt_name=%00%22%5C%FF", b"good", 400, "parameter prompt_name"),
        ("vectors?text_pair=a", b"good", 400, "text_pair goes in the body"),
        ("vectors", PNG, 400, "expected a text in UTF-8"),
        ("vectors", b"text=good", 400, "must be multipart"),
        ("vectors", {"text": " \u200b\n"}, 400, "text: is empty"),
        ("vectors", {"text": []}, 400, "expected 1 to 2048 items, got 0"),
        ("vectors", {"text": ["good", None]}, 400, "text[1]: expected a string, got null"),
        ("vectors", {"text": "a\ud800"}, 400, "character 1 is a lone surrogate"),
        ("vectors", {"text": "a", "prompt_name": "\ud800"}, 400, "lone surrogate"),
        ("vectors", {"\ud800": "a"}, 400, ""),
        ("vectors", b'{"text": NaN}', 400, "NaN is not a JSON value"),
        ("vectors", b'{"text": "good"', 400, "not valid JSON"),
        ("vectors", b'["good"]', 400, "expected a JSON object"),
        ("vectors", b'{"text":' + b"[" * 100_000, 400, "nested too deeply"),
        ("vectors", b'{"text":[' + b"[]," * 10**6, 413, "too many values"),
        ("vectors", {"text": "a" * 1001}, 413, "text: the text has 1001 bytes"),
        ("vectors", {"text": [*TEXTS, "refuse"]}, 400, "text[11]: step steps.py:gate: not this"),
        ("vectors", {"text": [*TEXTS, "crash"]}, 500, "text[11]: step steps.py:gate raised"),
        ("relevance", {"text": "good"}, 400, "the document as text_pair; got text"),
        ("relevance", {"text": TEXTS, "text_pair": ["a"]}, 400, "lists of one length"),
        ("both", PNG, 400, "both takes a picture as file and a text as text; got file"),
        ("object", PNG, 404, 'did you mean "objects"? (there are: both, objects, relevance, vec'),
        ("objects_pixels", PNG, 404, "unknown pipeline"),
        ("objects_steps", PNG, 404, "unknown pipeline"),
        ("vectors_tokenizer", b"good", 404, "unknown pipeline"),
        ("vectors%3Fx", b"good", 404, "unknown pipeline"),
        ("vectors/", b"good", 404, "there is no route"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_request_gets_its_cause(api, path, body, status, cause):
    content = body if isinstance(body, bytes) else json.dumps(body)
    as_curl = {"Content-Type": "application/x-www-form-urlencoded"}
    reply = api.post(f"/pipelines/{path}", content=content, headers=as_curl)
    assert cause in reply.json()["error"]
    assert reply.status_code == status


def test_a_bad_form_gets_its_cause(api, curl):
    assert "expected an upload" in curl("/pipelines/objects", "-F", "file=photo.png")["error"]
    assert "unknown field" in curl("/pipelines/objects", "-F", "image=@photo.png")["error"]
    for boundary in ("", "; boundary=x"):
        headers = {"Content-Type": f"multipart/form-data{boundary}"}
        assert api.post("/pipelines/objects", content=PNG, headers=headers).status_code == 400


def test_openapi_describes_each_pipeline_and_its_real_replies(api):
    document = api.get("/openapi.json").json()
    OpenAPI.model_validate(document)
    paths = {path.removeprefix("/pipelines/"): it for path, it in document["paths"].items()}
    assert [name for name in paths if "/" not in name] == [
        "both",
        "objects",
        "relevance",
        "vectors",
    ]
    assert paths.keys() >= {"/v1/embeddings", "/v1/models", "/v1/rerank", "/v2/rerank", "/health"}

    both = paths["both"]["post"]
    assert {"score_threshold", "dimensions"} <= {it["name"] for it in both["parameters"]}
    body = {"file": IN_BASE64, "text": "good"}
    jsonschema.validate(body, both["requestBody"]["content"]["application/json"]["schema"])
    schema = both["responses"]["200"]["content"]["application/json"]["schema"]
    validator = jsonschema.Draft202012Validator(schema | {"components": document["components"]})
    reply = api.post("/pipelines/both", json=body).json()
    validator.validate(reply)
    assert not validator.is_valid(reply | {"vectors": {"embedding": "none"}})
