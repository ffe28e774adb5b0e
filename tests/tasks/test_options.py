import pytest

from tritonpipe.contract.options import Options
from tritonpipe.errors import InvalidInput
from tritonpipe.tasks import TASKS
from tritonpipe.tasks.detection import DetectionOptions


def test_numbers_and_strings_mean_the_same():
    typed = {"score_threshold": 0.5, "top_k": 3, "class_agnostic": True, "classes": 17}
    spelt = {"score_threshold": "0.5", "top_k": "3", "class_agnostic": "True", "classes": " 17,"}
    assert DetectionOptions.read(typed) == DetectionOptions.read(spelt) != DetectionOptions()


def test_parameters_of_other_tasks_and_of_strangers_are_ignored():
    task = TASKS["text-classification"]
    given = {"top_k": "x", "treshold": 1, "trace_id": "7", "width": 3}
    assert task.read_options(given) == task.options()


def test_one_tasks_parameter_is_no_typo_of_anothers(monkeypatch):
    class TopN(Options):
        top_n: int = 1

    with pytest.raises(InvalidInput, match='did you mean "top_k"'):
        TASKS["detection"].read_options({"top_n": 1})
    monkeypatch.setattr(TASKS["token-classification"], "options", TopN)
    assert TASKS["token-classification"].read_options({"top_n": 2, "top_k": 3}).top_n == 2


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
        TASKS["detection"].read_options(parameters)
