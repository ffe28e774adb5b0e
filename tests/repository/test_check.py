"""What the embedded Triton can't referee: other backends, warnings, our stages, the command."""

import json
import random
import shutil
import subprocess
import sys

import pytest

from tests.repository.differential.cases import (
    IN,
    MEMBERS,
    UNBATCHED,
    E,
    M,
    X,
    Y,
    ensemble,
    member,
    step,
)
from tests.repository.differential.referee import save
from tests.support import ROOT
from tests.support.server import tritonpipe
from tritonpipe.errors import ConfigError
from tritonpipe.repository.check import check_repository
from tritonpipe.repository.render import render
from tritonpipe.repository.spec_file import load_spec
from tritonpipe.repository.writing import write
from tritonpipe.server.preflight import preflight


@pytest.fixture
def found(tmp_path):
    def check(case):
        save(MEMBERS | case.files, tmp_path)
        return [f"{p.severity}: {p.cause}; {p.fix}" for p in check_repository(tmp_path)]

    return check


def other(line, file):
    return M.edit('backend: "python"', line).with_files({"m/1/model.py": None, f"m/1/{file}": ""})


ONNX = other('backend: "onnxruntime"', "model.onnx")


@pytest.mark.parametrize(
    "case",
    [
        ONNX,
        ONNX.with_files({"m/config.pbtxt": None}),
        ONNX.edit(X, "").edit(Y, "").edit("max_batch_size: 8", ""),
        other('platform: "tensorrt_plan"', "model.plan").edit("dims: [4]", ""),
        other('platform: "tensorflow_savedmodel"', "model.savedmodel/saved_model.pb"),
        other('platform: "pytorch_libtorch"', "model.pt"),
        other('backend: "pytorch" runtime: "model.py"', "model.py"),
        other('backend: "openvino" default_model_filename: "a.xml"', "a.xml"),
        other('backend: "vllm"', "model.json").edit(X, "").edit(Y, ""),
        other('backend: "fil"', "xgboost.json"),
        M.with_files({"m/1/model.py": "from elsewhere import TritonPythonModel"}).edit(X, ""),
    ],
)
def test_other_backends_and_what_they_complete_are_valid(found, case):
    assert found(case + ensemble(step("m"))) == []


@pytest.mark.parametrize(
    ("case", "line"),
    [
        (other('backend: "onnxruntime"', "net.onnx"), "error: the model file is missing"),
        (ONNX.add('platform: "tensorrt_plan"'), "error: platform"),
        (ONNX + ensemble(step("m", writes="z=OUT")), 'error: "m" has no output "z"'),
        (ONNX.edit("FP32", "FP16") + ensemble(step("m")), 'error: tensor "'),
        (other('backend: "pytorch"', "model.pt").edit("dims: [4]", ""), "error: input"),
        (other('backend: "onnx"', "model.onnx"), 'error: "onnx" is not one'),
        # Triton loads this, and then runs the step for ever.
        (
            ensemble(step("two", "x=IN x2=IN", "y=OUT y2=IN")),
            'error: tensor "IN" is produced twice',
        ),
        (other('backend: "mine"', "model.bin"), 'warning: "mine" is not one'),
        (UNBATCHED.add("dynamic_batching {}"), "warning: dynamic_batching forms no batch"),
        (M.add("dynamic_batching {}").edit("[4]", "[-1]"), "warning: only requests whose"),
        (M.edit("[4]", "[1, 3, 224, 224]"), "warning: input"),
        (M.edit("[4]", "[8, 224, 224, 3]"), "warning: input"),
        (M.add('instance_group { name: "a~b" }'), 'error: the name "a~b" holds "~"'),
        (M.add("model_metrics {}"), "warning: the embedded Triton is too old"),
        (E.with_files({".git/HEAD": ""}), "warning: a Triton that loads every folder"),
    ],
)
def test_a_finding_and_its_severity(found, case, line):
    assert found(case)[0].startswith(line)


@pytest.mark.parametrize("dims", ["[8, 56, 56]", "[8, 16000]", "[8, 16, 64, 64]", "[8]"])
def test_a_channel_count_that_equals_max_batch_size_is_no_warning(found, dims):
    assert found(M.edit("[4]", dims)) == []


@pytest.mark.parametrize(
    "case",
    [M.edit("dims", "dimz"), M.edit("FP32", "FLOAT"), M.edit("max_batch_size", "max_batchsize")],
)
def test_a_typo_has_no_follow_on_errors(found, case):
    problems = found(case + ensemble(step("m")))
    assert problems and all("did you mean" in p or "write TYPE_FP32" in p for p in problems)


@pytest.mark.parametrize("path", [ROOT / "pipelines.yaml", *sorted(ROOT.glob("examples/*/pipe*"))])
def test_what_render_writes_is_clean(path, tmp_path):
    write(render(load_spec(path)), tmp_path)
    assert check_repository(tmp_path) == []


def test_our_stages_parameters_and_tensors_are_checked(tmp_path):
    shutil.copytree(ROOT / "model_repository", tmp_path / "r")
    config = tmp_path / "r" / "objects_postprocess" / "config.pbtxt"
    edits = {
        '"0.5"': ('"50"', "parameter score_threshold: expected less than or equal to 1"),
        '"top_k"': ('"topk"', 'unknown parameter "topk"'),
        '"labels" value { string_value: "auto"': ('"labels" value { string_value: "x"', "No such"),
        'output { name: "COUNT"': ('output { name: "TOTAL"', 'stage has no output "TOTAL"'),
    }
    text, expected = config.read_text(), {}
    for old, (new, cause) in edits.items():
        expected[text[: text.index(old)].count("\n") + 1] = cause
        text = text.replace(old, new)
    config.write_text(text)
    causes = {p.line: p.cause for p in check_repository(tmp_path / "r") if p.file == config}
    assert causes.keys() == expected.keys()
    assert all(cause in causes[line] for line, cause in expected.items())


def test_a_steps_parameters_must_name_its_tensors(tmp_path):
    write(render(load_spec(ROOT / "examples" / "steps" / "pipelines.yaml")), tmp_path)
    config = tmp_path / "sentiment_clean" / "config.pbtxt"
    config.write_text(config.read_text().replace(r"\"TEXT\"", r"\"TXT\"", 1))
    assert [p.cause for p in check_repository(tmp_path)] == ['the step has no input "TXT"']


def test_outputs_of_a_decoupled_and_a_plain_model_are_refused():
    folder = ROOT.parent / "shared" / "cases" / "decoupled-outputs"
    if not folder.is_dir():
        pytest.skip("needs the cases in ../shared/cases")
    [problem] = check_repository(folder)
    assert (problem.severity, problem.file.parent.name, problem.line) == ("error", "chain", 6)
    assert problem.cause == (
        'output "Z" comes from no decoupled model, but "Y" from the decoupled "gen" of step 1'
    )


@pytest.mark.parametrize("character", " ;|&$`<>()[]{}\\\"'*?~#!")
def test_a_name_that_the_python_backend_refuses_is_an_error_for_it_alone(character, tmp_path):
    for name, case in (("python", M), ("onnx", ONNX)):
        save(member(f"{name}{character}2", case.edit('name: "m"', "")), tmp_path)
    assert [(p.file.name, p.severity) for p in check_repository(tmp_path)] == [
        (f"onnx{character}2", "warning"),
        (f"python{character}2", "error"),
    ]


@pytest.mark.server
def test_serve_refuses_a_name_only_if_its_triton_would(tmp_path, monkeypatch):
    save(member("a~b", M), repository := tmp_path / "models")
    said = []
    assert [model.name for model in preflight(repository, tmp_path, said.append)] == ["a~b"]
    assert 'warning: the name "a~b" holds "~"' in said[0]
    save({"bin/tritonserver": ""}, tmp_path)
    monkeypatch.setenv("TRITONPIPE_TRITON", str(tmp_path))
    with pytest.raises(ConfigError, match='error: the name "a~b" holds "~"'):
        preflight(repository, tmp_path, said.append)


def test_no_damage_to_a_config_makes_it_crash(tmp_path):
    save(MEMBERS | ensemble(step("two", "x=IN x2=IN")).files, tmp_path)
    paths, chance = [tmp_path / name / "config.pbtxt" for name in ("e", "two")], random.Random(0)
    spare = [
        *(bytes([c]) for c in b"{}[]<>:,\"'\\-0\0\xff"),
        b"",
        b"9" * 30,
        b"reshape {}",
        b"{" * 99,
    ]
    noticed = 0
    for path in paths * 75:
        words = (whole := path.read_bytes()).split(b" ")
        words[chance.randrange(len(words))] = chance.choice([*spare, chance.choice(words)])
        path.write_bytes(b" ".join(words))
        noticed += bool(check_repository(tmp_path))
        path.write_bytes(whole)
    assert noticed > 100


def test_the_command_reports_every_problem_in_one_run(tmp_path):
    broken = M.edit('"m"', '"n"').edit(Y, Y.replace("[4]", "[0]")).add("colour: 1")
    save((broken + ensemble(step("gone")).edit(IN, IN[:-1])).files, tmp_path)
    text, as_json = tritonpipe("check", tmp_path), tritonpipe("check", tmp_path, "--json")
    places = [("e", 4), ("m", 1), ("m", 3), ("m", 6)]
    assert (text.returncode, as_json.returncode) == (1, 1)
    assert [line.partition(": error: ")[0] for line in text.stdout.splitlines()] == [
        f"{tmp_path}/{model}/config.pbtxt:{line}" for model, line in places
    ]
    report = json.loads(as_json.stdout)
    assert (report["models"], report["errors"], report["warnings"]) == (2, 4, 0)
    assert [*report["problems"][0]] == ["severity", "file", "line", "cause", "fix"]


def test_the_command_passes_a_valid_repository_and_refuses_what_is_none():
    assert tritonpipe("check", cwd=ROOT).returncode == 0
    done = tritonpipe("check", ROOT / "model_repository" / "objects")
    assert done.returncode == 1 and "not a model repository" in done.stderr


def test_the_command_imports_no_heavy_library():
    heavy = ["torch", "grpc", "cv2", "transformers"]
    code = f"import sys, tritonpipe.cli.check; print(*({{*sys.modules}} & {{*{heavy}}}))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_an_ensemble_that_triton_prunes_wrongly_is_warned_of_unless_it_is_wrapped(tmp_path):
    shutil.copytree(ROOT / "model_repository", tmp_path / "models")
    assert check_repository(tmp_path / "models") == []
    shutil.rmtree(tmp_path / "models" / "analyze")
    [problem] = check_repository(tmp_path / "models")
    assert (problem.severity, problem.file.parent.name) == ("warning", "analyze_steps")
    assert '"all.DETECTIONS" alone' in problem.cause
