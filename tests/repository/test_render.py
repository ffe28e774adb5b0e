import json

import pytest
from google.protobuf import text_format
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from tests.support import ROOT
from tests.support.server import tritonpipe
from tritonpipe.errors import ConfigError
from tritonpipe.repository.placement import StagePlacement
from tritonpipe.repository.render import blueprints, render
from tritonpipe.repository.spec_file import load_spec


def config(files, model):
    return text_format.Parse(files[f"{model}/config.pbtxt"].decode(), ModelConfig())


def test_the_committed_repository_is_up_to_date():
    done = tritonpipe("render", "--check", cwd=ROOT)
    assert done.returncode == 0, done.stdout


def test_check_fails_on_a_stale_repository_and_writes_nothing(spec, tmp_path):
    spec("a: {task: detection, model: m}")
    assert tritonpipe("render", cwd=tmp_path).returncode == 0
    spec("a: {task: detection, model: m, top_k: 7}")
    for _ in range(2):
        done = tritonpipe("render", "--check", cwd=tmp_path)
        assert done.returncode == 1
        assert '+parameters { key: "top_k" value { string_value: "7" } }' in done.stdout


@pytest.mark.parametrize("path", [ROOT / "pipelines.yaml", *sorted(ROOT.glob("examples/*/*.yaml"))])
def test_the_text_of_each_config_parses_back_to_its_message(path):
    for model in blueprints(load_spec(path)):
        assert config(model.files(), model.name) == model.config


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(name=st.text(st.sampled_from("a\"'\\\n#{}é漢/. %"), min_size=1, max_size=8))
def test_odd_text_arrives_whole_or_is_refused(spec, name):
    quoted = json.dumps(name)
    files = render(spec(f"a: {{task: detection, model: m, class_thresholds: {{{quoted}: 0.5}}}}"))
    written = config(files, "a_postprocess").parameters["class_thresholds"].string_value
    assert json.loads(written) == {name: 0.5}
    try:
        files = render(spec(f"{quoted}: {{task: detection, model: m}}"))
    except ConfigError:
        return
    assert config(files, name).name == name
    assert not any(path.startswith((".", "/")) for path in files)


def test_files_are_copied_and_no_absolute_path_is_written(spec, tmp_path):
    (tmp_path / "names.TXT").write_bytes(b"\xef\xbb\xbfcat\r\ndog")
    keys = f"task: detection, model: {tmp_path}/w/net.onnx, labels: {tmp_path}/names.TXT"
    files = render(spec(f"a: {{{keys}}}"))
    assert files["a_postprocess/labels.txt"] == b"cat\ndog"
    assert config(files, "a_detector").parameters["model"].string_value == "./w/net.onnx"
    assert not any(str(tmp_path).encode() in data for data in files.values())


def test_a_repository_rendered_for_this_machine_has_its_devices_and_counts(spec):
    loaded = spec("a: {task: detection, model: m, instances: 2}")
    [plain], [fitted] = (
        config(render(loaded, fit), "a_detector").instance_group
        for fit in (StagePlacement(), StagePlacement(16, "cuda:1"))
    )
    assert (plain.kind, plain.count) == (ModelInstanceGroup.KIND_AUTO, 2)
    assert (fitted.kind, fitted.gpus) == (ModelInstanceGroup.KIND_GPU, [1])
    assert config(render(loaded, StagePlacement(16)), "a_preprocess").instance_group[0].count == 8


@pytest.mark.parametrize(
    ("keys", "fit", "count"),
    [
        ("model: a.TFLITE", StagePlacement(twins=True), 2),
        ("model: 'torchvision:ssdlite320_mobilenet_v3_large'", StagePlacement(twins=True), 2),
        ("model: a.tflite", StagePlacement(device="cpu", gpu=True, twins=True), 2),
        ("model: a.tflite", StagePlacement(), 1),
        ("model: a.tflite", StagePlacement(gpu=True, twins=True), 1),
        ("model: a.tflite, instances: 1", StagePlacement(twins=True), 1),
        ("model: a.tflite, engine: torch", StagePlacement(twins=True), 1),
        ("model: a.onnx", StagePlacement(twins=True), 1),
    ],
)
def test_only_a_mobile_ssd_on_a_cpu_is_fitted_with_two_instances(spec, keys, fit, count):
    files = render(spec(f"a: {{task: detection, {keys}}}"), fit)
    assert config(files, "a_detector").instance_group[0].count == count


@pytest.mark.parametrize(("cores", "twins"), [(1, False), (2, True), (3, True), (4, False)])
def test_a_second_instance_never_takes_cores_from_a_lone_client(monkeypatch, cores, twins):
    monkeypatch.setattr("tritonpipe.repository.placement.cores", lambda: cores)
    assert StagePlacement.here(None, final=True).twins == twins


@pytest.mark.parametrize(
    ("keys", "final", "editable"),
    [
        ("score_threshold: 0.6", "0.6", "0.01"),
        ("class_thresholds: {cat: 0.3, dog: 0.9}", "0.3", "0.01"),
        ("fastdeploy: [yolov5]", "0.25", "0.01"),
        ("score_threshold: 0.001", "0.001", "0.001"),
    ],
)
def test_the_detector_passes_on_all_that_a_later_stage_may_want(spec, keys, final, editable):
    loaded = spec(f"a: {{task: detection, model: m, {keys}}}")
    configs = (
        config(render(loaded, fit), "a_detector")
        for fit in (StagePlacement(final=True), StagePlacement())
    )
    assert [c.parameters["candidate_threshold"].string_value for c in configs] == [final, editable]
