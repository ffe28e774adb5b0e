import numpy as np

from tritonpipe.client.results import ServedPipeline
from tritonpipe.tasks.task import CLASSIFIER


def test_a_steps_output_is_a_list_or_a_value_as_it_was_declared():
    declared = [{"name": "WORDS", "dims": ["-1"]}, {"name": "FILE", "dims": [1]}]
    reply = {
        "RESULT": np.array([[b'{"labels": [], "truncated": false}']], object),
        "WORDS": np.array([[b"one"]], object),
        "FILE": np.array([[b"\xff\x00"]], object),
    }
    [result] = ServedPipeline.from_config({"output": declared}).results(CLASSIFIER, "a", reply)
    assert result.outputs == {"WORDS": ["one"], "FILE": b"\xff\x00"}
