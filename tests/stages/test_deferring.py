"""Which requests the stages move to the background."""

import numpy as np
import pytest

from tests.support.in_process import load_stages
from tests.support.kserve import column
from tests.support.pictures import COFFEE, png_claiming
from tests.support.seeded import SeededYolo
from tests.support.tiny_texts import save_text_model
from tritonpipe import InvalidInput
from tritonpipe.stages.stage import Deferred, Request, execute
from tritonpipe.testing import load_stage


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deferring")
    SeededYolo().save(folder / "yolo.torchscript")
    keys = {"model": "yolo.torchscript", "head": "yolov8", "input_size": 128, "labels": "coco80"}
    return load_stages(folder, ["preprocess", "postprocess"], **keys)


def defers(stage, parameters=None, **inputs):
    request = Request(inputs, parameters or {}, may_defer=True)
    [result] = execute(stage._stage, [request], ())
    assert isinstance(result, dict | Deferred), result
    return isinstance(result, Deferred)


def test_a_huge_picture_is_deferred_before_it_is_decoded(stages):
    assert defers(stages[0], IMAGE=column(png_claiming(11_300, 11_300)))
    assert not defers(stages[0], IMAGE=column(*[COFFEE.read_bytes()] * 8))


def test_a_picture_with_an_endless_side_is_refused(stages):
    with pytest.raises(InvalidInput, match="the limit is 1000000 a side"):
        stages[0](IMAGE=[png_claiming(100_000_000, 1)])


def test_a_huge_top_k_is_deferred_only_with_many_candidates(stages):
    def layers(candidates):
        return {
            "num_detections": np.full((64, 1), candidates, np.float32),
            "detection_scores": np.zeros((64, candidates), np.float32),
            "detection_classes": np.zeros((64, candidates), np.float32),
            "detection_boxes": np.zeros((64, candidates, 4), np.float32),
            "IMAGE_SIZE": np.full((64, 2), 9, np.int32),
        }

    assert defers(stages[1], {"top_k": 10**6}, **layers(3000))
    assert not defers(stages[1], {"top_k": 10**6}, **layers(100))
    assert not defers(stages[1], **layers(3000))


def test_many_bytes_of_text_and_many_long_texts_are_deferred(tmp_path):
    save_text_model(tmp_path / "tiny")
    spec = tmp_path / "pipelines.yaml"
    spec.write_text("pipelines: {it: {task: text-classification, model: tiny}}")
    tokenizer = load_stage("it_tokenizer", spec)
    assert defers(tokenizer, TEXT=column("a" * 2**20))
    assert not defers(tokenizer, TEXT=column(*["a good film " * 20] * 256))

    def tokens(texts, length):
        ones = np.ones((texts, length), np.int64)
        return {"token_ids": ones, "attention_mask": ones}

    classifier = load_stage("it_classifier", spec)
    assert defers(classifier, **tokens(8, 512))
    assert not defers(classifier, **tokens(256, 30))
    windows = {"tritonpipe.sequence_count": np.array([[20]], np.int32)}
    assert defers(classifier, **tokens(1, 20 * 128), **windows)
