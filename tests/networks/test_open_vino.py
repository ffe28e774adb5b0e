import logging
import platform
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForObjectDetection

from tests.support import DETR, ROOT
from tritonpipe.contract.settings import Compute, DetectorSettings
from tritonpipe.errors import ModelError
from tritonpipe.models.detectors import describe_detector
from tritonpipe.networks.conversions import Recipe
from tritonpipe.networks.engines import open_vino, open_vino_files
from tritonpipe.networks.loaders import hub_detector
from tritonpipe.networks.loaders.pretrained import load_config
from tritonpipe.networks.network import compile_network
from tritonpipe.networks.runtime import Traits, choose_runtime

pytestmark = [
    pytest.mark.skipif(platform.machine() != "x86_64", reason="OpenVINO is used on x86 only"),
    pytest.mark.filterwarnings("ignore"),
]

CPU = torch.device("cpu")
FACTORS = torch.linspace(1, 2, 3).view(1, 3, 1, 1)
PIXELS = torch.linspace(-2, 2, 60).view(1, 3, 4, 5)


def weighted(pixels):
    return {"sum": (pixels * FACTORS).sum(1), "largest": pixels.amax(3)}


def for_one_size(pixels):
    return {"scaled": pixels / int(pixels.shape[2])}


def pooled(pixels):
    return {
        "halved": torch.nn.functional.avg_pool2d(pixels, 2, ceil_mode=True, count_include_pad=False)
    }


@pytest.fixture
def conversions(monkeypatch):
    """Converts in this process, which saves a child's seconds, and lists each conversion."""
    made = []

    def write_files(build, stem):
        made.append(stem.name)
        open_vino_files._convert(build, stem)

    monkeypatch.setattr(open_vino_files, "write_files", write_files)
    return made


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "model.safetensors").write_text("the first")
    (folder / "model_new.safetensors").write_text("the second")
    return folder


@pytest.fixture
def compiled(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def load(build=lambda: weighted, code="the first"):
        runtime = choose_runtime(CPU, Compute(precision="fp32"), Traits(compilable=True))
        return compile_network(Recipe(build, folder, code), runtime)

    return load


def detr(root, precision):
    settings = DetectorSettings(model=DETR, precision=precision)
    return hub_detector.load(describe_detector(settings, root, weights=True), settings, root, CPU)


@torch.no_grad()
def test_detr_gives_transformers_outputs_at_any_size(tmp_path):
    network, model = detr(tmp_path, "fp32"), AutoModelForObjectDetection.from_pretrained(DETR)
    assert network.runtime.engine.name == "OpenVINO"
    for size in [(130, 201), (1, 300), (333, 20), (32, 32), (130, 201)]:
        pixels = torch.randn(1, 3, *size, generator=torch.Generator().manual_seed(1))
        found, expected = network.forward(pixels), model(pixels)
        for name in ("logits", "pred_boxes"):
            torch.testing.assert_close(found[name], expected[name], atol=1e-3, rtol=1e-3)


def test_a_warm_start_imports_neither_telemetry_nor_the_torch_network(tmp_path):
    detr(tmp_path, "fp32")
    program = f"""
import pathlib, sys, torch
from tritonpipe.contract.settings import DetectorSettings
from tritonpipe.models.detectors import describe_detector
from tritonpipe.networks.loaders import load_runner
settings, root = DetectorSettings(model={DETR!r}), pathlib.Path()
load_runner(describe_detector(settings, root, weights=True), settings, root, torch.device("cpu"))
print(*(name for name, module in sys.modules.items() if module))
"""
    imported = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).split()
    assert "openvino" in imported
    assert not {"openvino_telemetry", "timm", "transformers.modeling_utils"} & set(imported)


def test_only_other_weights_or_other_code_are_converted_again(compiled, conversions, folder):
    compiled()
    (folder / "README.md").touch()
    torch.testing.assert_close(compiled().forward(PIXELS), weighted(PIXELS))
    assert len(conversions) == 1
    (folder / "model.safetensors").rename(folder / "model.old.safetensors")
    (folder / "model_new.safetensors").rename(folder / "model.safetensors")
    compiled()
    (folder / "model.safetensors").write_text("the third")
    compiled()
    compiled(code="the second")
    assert len(set(conversions)) == 4


def test_weights_that_change_during_the_conversion_are_not_cached(compiled, conversions, folder):
    def build_from_other_weights():
        (folder / "model.safetensors").write_text("the third")
        return lambda pixels: weighted(-pixels)

    assert compiled(build_from_other_weights) is None
    (folder / "model.safetensors").write_text("the first")
    torch.testing.assert_close(compiled().forward(PIXELS), weighted(PIXELS))


def test_instances_that_start_together_convert_once(compiled, conversions):
    with ThreadPoolExecutor(2) as pool:
        networks = list(pool.map(lambda _: compiled(), range(2)))
    assert all(networks)
    assert len(conversions) == 1


@pytest.mark.parametrize("suffix", [".xml", ".bin", ".pt"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(FACTORS.numpy().tobytes(), bytes(12)).replace(b"sum", b"?"),
    ],
    ids=["empty", "cut short", "altered"],
)
def test_a_damaged_file_is_replaced(compiled, conversions, tmp_path, suffix, damage):
    compiled()
    [path] = tmp_path.glob(f"tritonpipe/*{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    torch.testing.assert_close(compiled().forward(PIXELS), weighted(PIXELS))
    assert len(conversions) == 2


@pytest.mark.parametrize("forward", [for_one_size, pooled])
def test_a_trace_that_fails_at_some_size_is_refused_for_good(
    compiled, conversions, caplog, forward
):
    assert compiled(lambda: forward) is compiled(lambda: forward) is None
    first, second = (line for line in caplog.messages if "since OpenVINO can't" in line)
    assert first == second
    assert len(conversions) == 1


def test_a_trace_that_holds_for_one_size_is_said_to_differ(compiled, conversions, caplog):
    assert compiled(lambda: for_one_size) is None
    assert "since OpenVINO can't: its scaled differs" in caplog.text


def test_the_log_names_the_file_that_keeps_a_refusal(compiled, conversions, caplog):
    caplog.set_level(logging.INFO, open_vino.__name__)
    assert compiled(lambda: for_one_size) is None
    Path(re.search(r"delete (.*) to try", caplog.text)[1]).unlink()
    assert compiled()


def test_what_a_stopped_conversion_left_is_removed(compiled, conversions, tmp_path, monkeypatch):
    with monkeypatch.context() as stopped:
        stopped.setattr(tempfile.TemporaryDirectory, "cleanup", lambda it: it._finalizer.detach())
        assert compiled(partial(int, "no network")) is None
    [unfinished] = tmp_path.glob("tritonpipe/*/")
    assert compiled(code="of another network")
    assert unfinished.exists()
    assert compiled()
    assert not unfinished.exists()


def test_a_refusal_gives_the_cause_and_not_openvinos_source_lines(
    compiled, conversions, caplog, monkeypatch
):
    def refuse(self, pixels):
        raise RuntimeError("Exception from src/node.cpp:795:\nThe kernel is too large.\n\n")

    monkeypatch.setattr("tritonpipe.networks.engines.open_vino._Compiled.__call__", refuse)
    assert compiled() is compiled() is None
    warning = "running in torch, since OpenVINO can't: The kernel is too large."
    assert caplog.messages.count(warning) == 2


def test_a_model_that_torch_cannot_load_either_is_an_error(compiled, folder):
    with pytest.raises(ModelError, match="can't load it as a detection model"):
        compiled(partial(load_config, folder, "detection"))


def test_the_warning_says_why_the_conversion_failed(compiled, caplog):
    assert compiled(partial(int, "no network")) is None
    assert "since OpenVINO can't: invalid literal for int()" in caplog.text


def test_the_warning_names_an_operation_that_openvino_lacks(compiled, caplog):
    bessel = "lambda pixels: {'bessel': __import__('torch').special.bessel_j0(pixels)}"
    assert compiled(partial(eval, bessel)) is None  # In this form, a child process can load it.
    assert "aten::special_bessel_j0" in caplog.text


def test_torch_runs_detr_if_the_cache_cannot_be_written(tmp_path, monkeypatch, caplog):
    (tmp_path / "a file").touch()
    monkeypatch.setattr("tritonpipe.networks.conversions.cache_folder", lambda: tmp_path / "a file")
    network = detr(tmp_path, "fp32")
    assert network.runtime.engine.name == "oneDNN"
    assert "running in torch, since OpenVINO can't" in caplog.text


@pytest.mark.parametrize(
    ("device", "settings", "native_bf16", "installed", "accepted"),
    [
        ("cpu", {}, False, True, True),
        ("cpu", {}, False, False, False),
        ("cpu", {"precision": "bf16"}, True, True, True),
        ("cpu", {"precision": "bf16"}, False, True, False),
        ("cpu", {"precision": "fp16"}, True, True, False),
        ("cpu", {"engine": "torch"}, False, True, False),
        ("cuda", {"precision": "fp32"}, False, True, False),
    ],
)
def test_it_is_chosen_on_a_cpu_in_a_native_precision(
    monkeypatch, device, settings, native_bf16, installed, accepted
):
    monkeypatch.setattr(open_vino, "has_native_bf16", lambda: native_bf16)
    monkeypatch.setattr(open_vino, "find_spec", lambda name: installed or None)
    runtime = choose_runtime(torch.device(device), Compute(**settings), Traits(compilable=True))
    assert (runtime.engine.name == "OpenVINO") == accepted
