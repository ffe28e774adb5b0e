import pytest

from tritonpipe.contract.options import DetectionOptions, TextOptions
from tritonpipe.errors import InvalidInput


def test_numbers_and_strings_mean_the_same():
    typed = {"score_threshold": 0.5, "top_k": 3, "class_agnostic": True, "classes": 17}
    spelt = {"score_threshold": "0.5", "top_k": "3", "class_agnostic": "True", "classes": " 17,"}
    assert DetectionOptions.read(typed) == DetectionOptions.read(spelt) != DetectionOptions()


def test_parameters_of_other_tasks_and_of_strangers_are_ignored():
    assert TextOptions.read({"top_k": "x", "trace_id": "7", "width": 3}) == TextOptions()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"treshold": 1}, 'did you mean "score_threshold"'),
        ({"Top-K": 1}, 'did you mean "top_k"'),
        ({"score_threshold": "nan"}, "score_threshold: expected a finite number"),
        ({"iou_threshold": 1.5}, "iou_threshold: expected less than or equal to 1, got 1.5"),
        ({"top_k": 2.5}, "top_k: expected a valid integer"),
        ({"top_k": True}, "top_k: expected a number"),
        ({"classes": " , "}, "classes: expected class names"),
    ],
)
def test_a_bad_parameter_is_named(parameters, message):
    with pytest.raises(InvalidInput, match=message):
        DetectionOptions.read(parameters)
