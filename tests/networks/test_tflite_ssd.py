import cv2
import numpy as np
import pytest
import torch

from tests.support.litert import in_litert
from tests.support.pictures import rgb
from tritonpipe.errors import ModelError
from tritonpipe.models.tflite_file import read_graph
from tritonpipe.networks.heads import tensorflow_anchors
from tritonpipe.networks.loaders.tflite_ssd import TranslatedSsd
from tritonpipe.networks.runtime import Runtime

CPU = torch.device("cpu")


def test_the_translation_computes_what_litert_computes(ssd_file, photos):
    graph = read_graph(ssd_file)
    batch = np.stack([cv2.resize(rgb(photo), (300, 300)) for photo in photos[:3]])
    pixels = (torch.tensor(batch).permute(0, 3, 1, 2).float() - 128) / 128
    with torch.inference_mode():
        ours = TranslatedSsd(graph, Runtime(CPU))(pixels)

    for index, theirs in enumerate(in_litert(ssd_file, batch, ["concat_1", "Squeeze"])):
        for name, (expected, scale) in zip(("class_logits", "box_encodings"), theirs, strict=True):
            # LiteRT rounds every layer to eight bits, so it is off by a few of its own steps.
            assert np.abs(ours[name][index].numpy() - expected).mean() < 3 * scale


def test_the_usual_anchors_are_those_in_a_zoo_file(ssd_file):
    graph = read_graph(ssd_file)
    stored = graph.values[graph.detection.inputs[2]].constant
    assert tensorflow_anchors(CPU).numpy() == pytest.approx(stored, abs=0.004)


@pytest.mark.parametrize("kept", [0, 100, 50_000, 4_000_000])
def test_a_truncated_file_is_refused(ssd_file, tmp_path, kept):
    (tmp_path / "cut.tflite").write_bytes(ssd_file.read_bytes()[:kept])
    with pytest.raises(ModelError, match=r"truncated|not a TensorFlow Lite file"):
        read_graph(tmp_path / "cut.tflite")
