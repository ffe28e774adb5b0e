import cv2
import numpy as np
import pytest
import torch
from ai_edge_litert import schema_py_generated as schema

from tests.support.in_process import Pipeline
from tests.support.litert import in_litert
from tests.support.pictures import CAT, rgb
from tests.support.tiny_tflite import QuantisedSsd
from tritonpipe.errors import ModelError
from tritonpipe.models.tflite_file import read_graph
from tritonpipe.networks.loaders import tflite_ssd_int8
from tritonpipe.networks.loaders.tflite_ssd import TranslatedSsd
from tritonpipe.networks.runtime import Runtime

pytestmark = pytest.mark.filterwarnings("ignore:.*preserve_all_tensors")

RUNTIME = Runtime(torch.device("cpu"), threads=2)


def in_int8(path):
    return tflite_ssd_int8.open_in_int8(read_graph(path), path.parent, RUNTIME).forward


@pytest.mark.parametrize("signed_weights", [False, True])
@pytest.mark.parametrize(("background", "sigmoid"), [(True, True), (False, False)])
def test_per_channel_weights_shortcuts_and_clamps_match_litert(
    tmp_path, monkeypatch, signed_weights, background, sigmoid
):
    monkeypatch.setattr(tflite_ssd_int8, "has_fast_int8", lambda: signed_weights)
    ssd = QuantisedSsd(background, sigmoid, schema.ActivationFunctionType.RELU6)
    path = ssd.save(tmp_path / "ssd.tflite", ssd.outputs)
    pictures = np.random.default_rng(0).integers(-128, 128, (3, 10, 8, 3), np.int8)
    pixels = torch.tensor(pictures / 128, dtype=torch.float32).permute(0, 3, 1, 2)
    ours, exact = in_int8(path)(pixels), TranslatedSsd(read_graph(path), RUNTIME)(pixels)

    assert ours["anchors"].equal(exact["anchors"])
    chances = ours["class_logits"].sigmoid().numpy()
    assert chances[..., 0].any() == background
    for index, ((offsets, _), (scores, _)) in enumerate(in_litert(path, pictures, ssd.head)):
        assert offsets.std() > 0.5
        assert ours["box_encodings"][index].numpy() == pytest.approx(2 * offsets, abs=0.21)
        assert chances[index, :, not background :] == pytest.approx(scores, abs=0.02)


def test_a_zoo_file_gives_what_litert_gives(ssd_file, photos):
    pictures = np.stack([cv2.resize(rgb(photo), (300, 300)) for photo in photos[:2]])
    ours = in_int8(ssd_file)((torch.tensor(pictures).permute(0, 3, 1, 2).float() - 128) / 128)
    for index, theirs in enumerate(in_litert(ssd_file, pictures, ["concat_1", "Squeeze"])):
        for name, (expected, _) in zip(("class_logits", "box_encodings"), theirs, strict=True):
            assert np.abs(ours[name][index].numpy() - expected).mean() < 0.15


def test_its_pipeline_finds_the_cat(tmp_path, ssd_file):
    labels = str(ssd_file.with_name("labels.txt"))
    [found] = Pipeline(tmp_path, ssd_file, labels=labels, precision="int8")(CAT.read_bytes())
    assert found["detections"][0]["label"] == "cat"


def test_a_layer_that_is_not_quantised_is_refused(tmp_path):
    ssd = QuantisedSsd(True, True, 0)
    ssd.graph.tensors[ssd.graph.operators[0].outputs[0]].type = schema.TensorType.FLOAT32
    with pytest.raises(ModelError, match="not all quantised to 8 bits; leave precision out"):
        in_int8(ssd.save(tmp_path / "ssd.tflite", ssd.outputs))
