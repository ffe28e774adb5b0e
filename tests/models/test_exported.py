import pytest

from tritonpipe.contract.settings import DetectorModel
from tritonpipe.errors import ModelError
from tritonpipe.models.exported import choose
from tritonpipe.models.layouts import Output
from tritonpipe.models.signature import Signature, TrialRun
from tritonpipe.vision.framing import Size


def reading(*shapes, head=None, side=640):
    outputs = [
        s if isinstance(s, Output) else Output(f"output{i}", s) for i, s in enumerate(shapes)
    ]
    trials = (TrialRun(Size(side, side), tuple(outputs)),)
    signature = Signature(trials, False, False, False, None, None, (), None)
    return choose(signature, DetectorModel(model="m", head=head))


@pytest.mark.parametrize(
    ("shapes", "side", "decoder"),
    [
        ([(25200, 85)], 640, "yolov5"),
        ([(25200, 6), (3, 80, 80, 6)], 640, "yolov5"),
        ([(102000, 85)], 1280, "yolov5"),
        ([(3549, 85)], 416, "yolox"),
        ([(8400, 6)], 640, "yolox"),
        ([(84, 34000)], 640, "yolov8"),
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


@pytest.mark.parametrize(
    "output",
    [
        Output("yolov6", (8400, 85), row_peak=640),
        Output("transposed_yolov8", (8400, 84), row_peak=640),
        Output("yolov6_in_fractions", (8400, 85), row_peak=1, column_peak=1, positive_sizes=True),
        Output("yolov5_in_fractions", (25200, 85), row_peak=1, column_peak=1),
        Output("yolov8_in_fractions", (84, 8400), row_peak=1, column_peak=1),
        Output("no_classes", (5000, 5), row_peak=640, column_peak=640),
    ],
    ids=lambda output: output.name,
)
def test_a_head_that_merely_could_fit_is_neither_chosen_nor_suggested(output):
    with pytest.raises(ModelError, match=r"; no head is certain to fit, so use head: raw with a"):
        reading(output)


def test_rows_that_are_decoded_already_can_be_named_yolov5_but_not_yolox():
    decoded = Output("output0", (8400, 85), row_peak=640)
    assert reading(decoded, head="yolov5").family.decoder == "yolov5"
    with pytest.raises(ModelError, match="head yolox does not fit"):
        reading(decoded, head="yolox")


@pytest.mark.parametrize(
    ("shape", "side", "wrong", "right"),
    [
        ((3549, 85), 416, "yolov5", "yolox"),
        ((25200, 85), 640, "yolov8", "yolov5"),
        ((84, 8400), 640, "yolov5", "yolov8"),
    ],
)
def test_a_named_head_is_refused_when_another_is_certain(shape, side, wrong, right):
    with pytest.raises(ModelError, match=f"head {wrong} does not fit .* its head is {right},"):
        reading(shape, side=side, head=wrong)


def test_final_rows_in_fractions_are_not_taken_for_yolo_e2e():
    rows = Output("output0", (300, 6), row_peak=0.9, column_peak=0.9)
    for head in (None, "yolo-e2e"):
        with pytest.raises(ModelError, match=r"one of these: rtdetr$"):
            reading(rows, head=head)
    assert reading(rows, head="rtdetr").family.decoder == "rtdetr_final_rows"


@pytest.mark.parametrize(
    ("shapes", "decoder"),
    [
        ([(116, 8400), (32, 160, 160)], "yolov8"),
        ([(160, 160, 32), (116, 8400)], "yolov8"),
        ([(25200, 117), (32, 160, 160)], "yolov5"),
        ([(300, 38), (32, 160, 160)], "yolo_e2e"),
    ],
)
def test_a_segmentation_export_has_the_head_of_its_boxes(shapes, decoder):
    assert reading(*shapes).family.decoder == decoder


def test_names_tell_scores_from_boxes_when_both_have_four_columns():
    outputs = Output("pred_boxes", (9, 4)), Output("logits", (9, 4))
    assert reading(*outputs, head="detr").match.outputs == ("logits", "pred_boxes")


@pytest.mark.parametrize("head", [None, "ssd"])
@pytest.mark.parametrize(
    "outputs",
    [
        (Output("scores", (8732, 21), probabilities=True), Output("boxes", (8732, 4))),
        (Output("scores", (8732, 21)), Output("boxes", (8732, 4), positive_sizes=True)),
    ],
    ids=["softmax applied", "boxes decoded"],
)
def test_an_ssd_that_does_part_of_the_heads_work_is_refused(outputs, head):
    with pytest.raises(ModelError, match="use head: raw"):
        reading(*outputs, side=300, head=head)


def test_efficient_nms_is_not_taken_for_tensorflows_layers():
    shapes = {"num_dets": (1,), "det_boxes": (9, 4), "det_scores": (9,), "det_classes": (9,)}
    with pytest.raises(ModelError, match="use head: raw"):
        reading(*(Output(name, shape) for name, shape in shapes.items()))
