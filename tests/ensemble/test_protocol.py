import base64
import json

import numpy as np
import pytest
import requests
from tritonclient.utils import InferenceServerException

from tests.support.kserve import column
from tests.support.pictures import CAT, rgb


def best_label(text):
    return json.loads(text)["detections"][0]["label"]


@pytest.mark.parametrize("prefix", ["", "data:image/png;base64,"])
def test_plain_json_with_base64(server, prefix):
    data = [prefix + base64.b64encode(CAT.read_bytes()).decode()]
    body = {
        "id": "cat-1",
        "parameters": {"score_threshold": 0.9},
        "inputs": [{"name": "IMAGE", "shape": [1, 1], "datatype": "BYTES", "data": data}],
    }
    reply = requests.post(f"{server.url}/v2/models/quick/infer", json=body).json()
    outputs = {output["name"]: output["data"] for output in reply["outputs"]}
    assert (reply["id"], best_label(outputs["DETECTIONS"][0])) == ("cat-1", "cat")


def test_a_raw_upload(server):
    headers = {"Inference-Header-Content-Length": "0"}
    reply = requests.post(f"{server.url}/v2/models/quick/infer", CAT.read_bytes(), headers=headers)
    assert reply.status_code == 200
    assert b'"label": "cat"' in reply.content


def test_only_the_outputs_asked_for_come_back_with_the_requests_id(either):
    result = either.infer("quick", {"IMAGE": column(CAT.read_bytes())}, ["CLASS_IDS"], "r-7")
    response = result.get_response()
    assert (response["id"] if isinstance(response, dict) else response.id) == "r-7"
    assert result.as_numpy("CLASS_IDS")[0, 0] == 17
    assert result.as_numpy("DETECTIONS") is None


def test_pixels_give_what_their_file_gives(either):
    result = either.infer("quick_pixels", {"PIXELS": rgb(CAT)[None]})
    assert json.loads(result.as_numpy("DETECTIONS")[0, 0]) == either.detect(
        "quick", CAT.read_bytes()
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.load_model("quick"),
        lambda client: client.unload_model("quick"),
        lambda client: client.register_system_shared_memory("region", "/tritonpipe-test", 8),
        lambda client: client.update_log_settings({"log_verbose_level": 1}),
        lambda client: client.update_trace_settings(settings={"trace_rate": "1"}),
    ],
)
def test_control_routes_need_the_key(either, call):
    with pytest.raises(InferenceServerException, match="restricted"):
        call(either.client)


# FastDeploy's interfaces. A thin strip makes for a small canvas, and so a quick pass.
STRIP = np.pad(rgb(CAT)[::3, ::3], ((0, 0), (0, 300), (0, 0)))
INTERFACES = [("yolov5", "detction_result", [-1, -1]), ("ppdet", "DET_RESULT", [-1])]


@pytest.mark.parametrize(("model", "output", "shape"), INTERFACES)
def test_a_fastdeploy_client_gets_a_batch_of_two(either, model, output, shape):
    pixels = {"INPUT": np.stack([STRIP, STRIP[:, ::-1]])}
    values = either.client.infer(model, either.tensors(pixels), model_version="1").as_numpy(output)
    assert values.shape == (2, 1)[: len(shape)]
    left, right = (json.loads(value) for value in values.ravel())
    assert list(left) == ["boxes", "scores", "label_ids", "masks", "contain_masks"]
    assert (left["masks"], left["contain_masks"]) == ([], False)
    assert left["label_ids"][0] == right["label_ids"][0] == 15
    assert left["boxes"][0][2] < 200 < right["boxes"][0][0]


@pytest.mark.parametrize(("model", "output", "shape"), INTERFACES)
def test_a_fastdeploy_client_works_with_plain_requests(server, model, output, shape):
    url = f"{server.url}/v2/models/{model}/versions/1"
    metadata = requests.get(url).json()
    assert metadata["inputs"] == [{"name": "INPUT", "datatype": "UINT8", "shape": [-1, -1, -1, 3]}]
    assert metadata["outputs"] == [{"name": output, "datatype": "BYTES", "shape": shape}]
    tensor = metadata["inputs"][0] | {"shape": [1, *STRIP.shape], "data": [STRIP.tolist()]}
    reply = requests.post(f"{url}/infer", json={"id": "7", "inputs": [tensor]}).json()
    assert (reply["id"], json.loads(reply["outputs"][0]["data"][0])["label_ids"][0]) == ("7", 15)


def test_fastdeploy_keeps_scores_from_a_quarter_and_drops_unused_ids(triton):
    layers = {
        "num_detections": np.float32([[4]]),
        "detection_scores": np.float32([[0.9, 0.8, 0.25, 0.24]]),
        "detection_classes": np.float32([[12, 90, 1, 3]]),
        "detection_boxes": np.float32([[[0, 0, 0.5, 1]] * 4]),
        "IMAGE_SIZE": np.int32([[10, 20]]),
    }
    found = json.loads(triton.infer("objects_fastdeploy", layers).as_numpy("DET_RESULT")[0])
    assert (found["label_ids"], found["boxes"]) == ([79, 0], [[0, 0, 20, 5]] * 2)
