from collections import namedtuple

import pytest
import torch

from tests.support.gpu import needs_gpu
from tritonpipe.models.sources import ModelSource
from tritonpipe.networks.exported_models import ExportedModel
from tritonpipe.networks.runtime import Runtime

pytestmark = pytest.mark.filterwarnings("ignore")

PIXELS = torch.zeros(1, 3, 2, 2)


class NamesItsDevice(torch.nn.Module):
    named: torch.jit.Final[str]

    def __init__(self, named):
        super().__init__()
        self.named = named

    def forward(self, pixels):
        ramp = torch.arange(pixels.shape[3], device=self.named)
        return pixels.to(self.named) + ramp + torch.ones(pixels.shape[3], device=pixels.device)


def saved(folder, how="traced", device="cpu"):
    nested = torch.nn.Sequential(NamesItsDevice(device))
    script = (
        torch.jit.trace(nested, PIXELS.to(device)) if how == "traced" else torch.jit.script(nested)
    )
    script.save(folder / "net.pt")
    return ModelSource("torchscript", folder / "net.pt")


def output_device(source, device):
    model = Runtime(torch.device(device)).open(source)
    return model(PIXELS.to(device), channels_last=False)["output0"].device


@pytest.mark.parametrize("target", ["meta", pytest.param("cuda:0", marks=needs_gpu)])
@pytest.mark.parametrize("how", ["traced", "scripted"])
def test_torchscript_with_cpu_in_its_code_runs_on_another_device(tmp_path, target, how):
    assert output_device(saved(tmp_path, how), target) == torch.device(target)


@pytest.mark.parametrize("how", ["traced", "scripted"])
def test_torchscript_with_another_device_in_its_code_runs_on_the_cpu(tmp_path, how):
    assert output_device(saved(tmp_path, how, "meta"), "cpu").type == "cpu"


@pytest.mark.parametrize(("target", "warns"), [("cpu", False), ("meta", True)])
def test_torchscript_is_rewritten_only_if_need_be_and_loads_if_it_cannot_be(
    tmp_path, monkeypatch, caplog, target, warns
):
    source = saved(tmp_path)
    monkeypatch.delattr(torch._C, "_jit_pass_inline")
    Runtime(torch.device(target)).open(source)
    assert ("can't replace the devices" in caplog.text) == warns


def test_outputs_are_named_by_their_key_or_field_and_else_by_number():
    def run(pixels):
        fields = namedtuple("Fields", ["scores", "boxes"])(pixels, [pixels])
        return pixels, {"logits": pixels, "scores": pixels, "count": 3}, None, fields

    outputs = ExportedModel(run, (None,) * 4, torch.float32, {})(PIXELS, channels_last=False)
    assert list(outputs) == ["output0", "logits", "scores", "output3", "output4"]
