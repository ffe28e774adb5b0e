import warnings

import pytest
import torch

from tritonpipe.selfcheck.specimens import SPECIMENS

# The quick tier has the .tflite SSD, the .pt2 YOLO and the ResNet in their place.
SLOW = ("ssd300", "ssdlite", "yolo-onnx", "yolo-torchscript", "vit")
NAMES = [pytest.param(name, marks=pytest.mark.slow) if name in SLOW else name for name in SPECIMENS]


@pytest.fixture(scope="session", params=NAMES)
def small(request, tmp_path_factory):
    """Each specimen at its small size, with the keys of its pipeline."""
    specimen = SPECIMENS[request.param](tmp_path_factory.mktemp(request.param))
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        return specimen, specimen.create(small=True)
