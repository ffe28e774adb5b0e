import pytest

from tests.support import ROOT
from tritonpipe.errors import ConfigError, TritonpipeError
from tritonpipe.repository.render import render
from tritonpipe.repository.spec_file import STARTER, load_spec

DETECTOR = "a:\n  task: detection\n  model: m\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            DETECTOR + "  treshold: 0.5",
            ':6: unknown key "treshold"; did you mean "score_threshold"',
        ),
        (DETECTOR + "  top_k: many", ':6: top_k: expected a valid integer, got "many"'),
        (DETECTOR + "  class_thresholds:\n    cat: 50", ":7: class_thresholds.cat: expected less"),
        (DETECTOR + "  mean: [1, 2]", ":6: mean: expected one number, or three"),
        (DETECTOR + "  device: tpu", ":6: device: expected auto, cpu, cuda or cuda:N"),
        (DETECTOR + "  Model: n", ':6: "Model" is there twice'),
        (DETECTOR + "  head: raw", ":3: a: head: raw needs a parser"),
        (DETECTOR + "  labels: gone.txt", ":3: .*gone.txt: No such file"),
        (DETECTOR + "  labels: ~nobody-at-all/l.txt", ":3: .*l.txt: No such file"),
        (DETECTOR + r'  class_thresholds: {"\ud800": 1}', ":6: an escape here is not text"),
        (DETECTOR + r'  before: "a\0.py:f"', ":6: an escape here is not text"),
        (DETECTOR + "  outputs: {picture: {dims: 1}}", ":6: outputs: picture is the name of"),
        (DETECTOR + "\xa0 top_k: 1\n  head: x", ":7: not valid YAML.*line 6 has a no-break space"),
        (DETECTOR + "\ttop_k: 1", ":6: not valid YAML.*not tabs"),
        (DETECTOR + "  fastdeploy: [A_pixels]", ":3: two models would be named"),
        ("a:\n  task: detect\n  model: m", ':4: unknown task "detect"; did you mean "detection"'),
        ("a:\n  task: detection", ":3: model: is required"),
        ("../a: {task: detection, model: m}", ":3: pipeline name: expected ASCII letters"),
        (DETECTOR + "b: {combine: [a, c]}", ':6: unknown pipeline "c"'),
        (DETECTOR + "b: {combine: [a, a]}", ":6: can't combine a and a: .* named IMAGE"),
    ],
)
def test_a_mistake_is_reported_with_its_line(spec, text, message):
    with pytest.raises(TritonpipeError, match=f"pipelines.yaml{message}"):
        render(spec(text))


def test_all_mistakes_are_reported_at_once(spec):
    with pytest.raises(ConfigError, match=r"(?s)top_k.*unknown key.*unknown task"):
        spec(DETECTOR + "  top_k: 0\n  colour: red\nb: {task: sing}")


def test_a_later_format_version_is_refused(tmp_path):
    (tmp_path / "p.yaml").write_text("version: 2\npipelines: {a: {task: new}}")
    with pytest.raises(ConfigError, match=r'p.yaml:1: expected version 1, got "2"$'):
        load_spec(tmp_path / "p.yaml")


def test_values_are_not_spoilt_by_yamls_guesses(spec):
    read = spec(DETECTOR + "  revision: 0123456\n  class_thresholds: {no: 1e-1, 3: .5}").pipelines[
        "a"
    ]
    assert (read.revision, read.class_thresholds) == ("0123456", {"no": 0.1, "3": 0.5})


def test_anchors_and_merges_work(spec):
    read = spec("a: &a {task: detection, model: m, top_k: 1}\nb: {<<: *a, top_k: 2}").pipelines
    assert (read["b"].model, read["b"].top_k) == ("m", 2)


def test_bom_crlf_and_letter_case_change_nothing(tmp_path):
    text = (
        STARTER.read_text().replace("task: detection", "Task: Detection").replace("\n", "\r\n\r\n")
    )
    (tmp_path / "p.yaml").write_bytes(text.encode("utf-8-sig"))
    assert load_spec(tmp_path / "p.yaml").pipelines == load_spec(STARTER).pipelines


def test_the_built_in_spec_is_the_projects_own():
    assert load_spec(STARTER).pipelines == load_spec(ROOT / "pipelines.yaml").pipelines
