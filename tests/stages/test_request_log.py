"""What a stage's log says of an error, and how much of a flood it lets through."""

import pytest

from tritonpipe.contract.logs import LogEntry, RateLimit
from tritonpipe.contract.metrics import StageLabels
from tritonpipe.errors import InvalidInput, ModelError, TritonpipeError
from tritonpipe.stages.functions import users_code
from tritonpipe.stages.redaction import safe_cause, safe_traceback
from tritonpipe.stages.request_log import RequestLog
from tritonpipe.stages.stage import Request, SimpleStage, execute
from tritonpipe.tasks.detection import ObjectDetection
from tritonpipe.vision.labels import LabelMap

SECRET = "my\n" + "diagnosis"


def raises(error):
    raise error


def raises_another():
    try:
        int(SECRET)
    except ValueError as error:
        raise RuntimeError(f"can't: {error}") from None


def in_a_step(function, *arguments):
    with users_code("step f", None):
        function(*arguments)


class Calls(SimpleStage):
    def __init__(self, function):
        self._function = function

    def answer(self, request):
        return self._function()


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda: in_a_step(raises, ValueError(SECRET)), "step f raised ValueError: …"),
        (lambda: in_a_step(raises, KeyError(SECRET)), "step f raised KeyError: …"),
        (lambda: in_a_step(raises, SystemExit(SECRET)), "step f raised SystemExit: …"),
        (lambda: in_a_step(raises, InvalidInput(SECRET)), "step f: …"),
        (lambda: in_a_step(raises, ModelError(SECRET)), "step f raised ModelError: …"),
        (lambda: in_a_step(raises_another), "step f raised RuntimeError: …"),
        (lambda: float(SECRET), "ValueError: …"),
        (lambda: LabelMap(["cat"]).find(SECRET), "unknown class …"),
        (
            lambda: ObjectDetection.read_options({"score_threshold": SECRET * 20}),
            "parameter score_threshold: expected a valid number, got …",
        ),
    ],
)
def test_the_caller_gets_the_message_and_the_log_only_our_part_of_it(function, cause):
    [error] = execute(Calls(function), [Request({})], ())
    assert isinstance(error, TritonpipeError)
    assert "diagnosis" in str(error)
    assert safe_cause(error) == cause
    assert "diagnosis" not in safe_traceback(error)


def test_a_flood_of_bad_input_is_cut_and_counted_and_hides_no_other_failure(monkeypatch):
    monkeypatch.setattr(RateLimit, "SECONDS", 3600)
    entries = []
    log = RequestLog(StageLabels("p", "p_tokenizer"), entries.append)
    for number in range(57):
        log.failed(str(number), InvalidInput("bad"))
    log.failed("fault", ModelError("broken"))
    log.flush()
    log.failed("later", InvalidInput("bad"))
    said = [entry.fields.get("request_id") or entry.fields["count"] for entry in entries]
    assert said == [*map(str, range(50)), "fault", 7, "later"]


@pytest.mark.parametrize("request_id", ["a\nb", "a\r\x1b[2J\x7f\x85", "a\u2028b", 'a" stage=b'])
def test_an_id_stays_within_its_line_and_its_field(request_id):
    entry = LogEntry("warning", "why\nnot", "T", event="e", request_id=request_id)
    assert entry.isprintable()
    assert entry.startswith('T warning e request_id="a\\')
    assert LogEntry.from_json(entry.to_json()).fields["request_id"] == request_id


@pytest.mark.parametrize(
    ("model", "parameters", "pipeline"),
    [
        ("my_text_strip_html", {}, "my_text"),
        ("my_text_strip_html", {"pipeline": "my"}, "my"),
        ("my_labels", {}, "my"),
        ("hand_made_detector", {}, "hand_made"),
        ("alone", {}, "alone"),
    ],
)
def test_a_stage_finds_its_pipeline_with_or_without_the_parameter(
    tmp_path, model, parameters, pipeline
):
    for first in ("my_tokenizer", "my_text_tokenizer"):
        (tmp_path / first).mkdir()
    assert StageLabels.of(tmp_path / model, parameters) == StageLabels(pipeline, model)
