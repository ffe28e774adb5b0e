import pytest

from tritonpipe.contract.settings import DetectorModel
from tritonpipe.errors import ModelError
from tritonpipe.models.exported import choose
from tritonpipe.models.layouts import Output
from tritonpipe.models.signature import Signature, Trial
from tritonpipe.vision.framing import Size


def reading(*shapes, head=None, side=640):
    outputs = [
        s if isinstance(s, Output) else Output(f"output{i}", s) for i, s in enumerate(shapes)
    ]
    trials = (Trial(Size(side, side), tuple(outputs)),)
    signature = Signature(trials, False, False, False, None, None, (), None)
    return choose(signature, DetectorModel(model="m", head=head))


@pytest.mark.parametrize(
    ("shapes", "side", "decoder"),
    [
        ([(25200, 85)], 640, "yolov5"),
        ([(25200, 6), (3, 80, 80, 6)], 640, "yolov5"),
        ([(84, 8400)], 640, "yolov8"),
        ([(5, 2100)], 320, "yolov8"),
        ([(300, 6)], 640, "yolo_e2e"),
        ([(1917, 4), (1917, 91)], 300, "ssd_tensorflow"),
        ([(500, 4), (500, 3), (500, 4)], 320, "ssd_tensorflow"),
        ([(8732, 4), (8732, 91)], 300, "ssd_torchvision"),
        ([(3234, 91), (3234, 4)], 320, "ssd_torchvision"),
        ([(10, 4), Output("output1", (10,), whole=True), (10,), ()], 300, "tf_ssd"),
    ],
)
def test_a_head_is_inferred_from_shapes_that_make_it_certain(shapes, side, decoder):
    assert reading(*shapes, side=side).family.decoder == decoder


def test_an_uncertain_head_is_an_error_with_the_shapes_and_the_heads_that_fit():
    with pytest.raises(ModelError, match=r"output0 \[B, 100, 92\], output1 .*: detr, rtdetr$"):
        reading((100, 92), (100, 4))


def test_a_head_that_does_not_fit_is_refused():
    with pytest.raises(ModelError, match=r"head detr does not fit .*\[B, 84, 8400\].*yolov8"):
        reading((84, 8400), head="detr")


def test_outputs_that_no_head_fits_point_to_a_parser():
    with pytest.raises(ModelError, match="head: raw"):
        reading((1000,))


def test_names_tell_scores_from_boxes_when_both_have_four_columns():
    outputs = Output("pred_boxes", (9, 4)), Output("logits", (9, 4))
    assert reading(*outputs, head="detr").fit.outputs == ("logits", "pred_boxes")
