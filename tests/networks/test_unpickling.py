"""No kind of model file gets to run code by being loaded."""

import io
import json
import zipfile

import pytest
import torch

from tritonpipe.contract.settings import DetectorSettings
from tritonpipe.errors import ModelError
from tritonpipe.models.detectors import describe_detector
from tritonpipe.models.sources import ModelSource
from tritonpipe.networks.loaders import load_runner
from tritonpipe.networks.runtime import Runtime

CPU = torch.device("cpu")


@pytest.fixture
def pickled(tmp_path):
    """A checkpoint that leaves a file behind if it is ever unpickled."""
    marker = tmp_path / "marker"

    class Telltale:
        def __reduce__(self):
            return marker.touch, ()

    buffer = io.BytesIO()
    torch.save({"model": Telltale()}, buffer)
    yield buffer.getvalue()
    assert not marker.exists()


def load(tmp_path, **keys):
    settings = DetectorSettings(**keys)
    load_runner(describe_detector(settings, tmp_path), settings, tmp_path, CPU)


def test_a_checkpoint_is_not_taken_for_torchscript(tmp_path, pickled):
    (tmp_path / "best.pt").write_bytes(pickled)
    with pytest.raises(ModelError, match="never unpickled"):
        Runtime(CPU).open(ModelSource("torchscript", tmp_path / "best.pt"))


def test_a_state_dict_may_hold_only_tensors(tmp_path, pickled):
    (tmp_path / "w.pth").write_bytes(pickled)
    with pytest.raises(ModelError, match="never unpickled"):
        load(tmp_path, model="torchvision:ssd300_vgg16", weights="w.pth")


@pytest.mark.parametrize("member", ["sample_inputs/model.pt", "weights/weight_0"])
def test_a_pt2_archive_may_hold_only_tensors(tmp_path, pickled, member):
    program = torch.export.export(torch.nn.Conv2d(3, 1, 1), (torch.zeros(1, 3, 4, 4),))
    torch.export.save(program, tmp_path / "clean.pt2")
    with (
        zipfile.ZipFile(tmp_path / "clean.pt2") as clean,
        zipfile.ZipFile(tmp_path / "m.pt2", "w") as changed,
    ):
        for name in clean.namelist():
            data = pickled if name.endswith(member) else clean.read(name)
            if name.endswith("weights_config.json") and "weight" in member:
                data = data.replace(b'"use_pickle": false', b'"use_pickle": true', 1)
            changed.writestr(name, data)
    with pytest.raises(ModelError, match="pickled objects"):
        Runtime(CPU).open(ModelSource("pt2", tmp_path / "m.pt2"))


def test_a_folders_own_code_is_never_run(tmp_path):
    (tmp_path / "m").mkdir()
    (tmp_path / "m" / "own.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w')")
    code = {"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"}
    (tmp_path / "m" / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": code}))
    with pytest.raises(ModelError, match="custom code"):
        load(tmp_path, model="m", head="detr")
    assert not (tmp_path / "marker").exists()
