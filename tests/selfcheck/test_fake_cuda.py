"""Every network's CUDA pass, with no GPU. This shows devices, types and shapes, but no values."""

import numpy as np
import pytest
import torch

from tests.support.fake_cuda import CUDA, fake_cuda
from tritonpipe.contract.settings import ClassifierSettings, DetectorNetwork, ImageNetwork
from tritonpipe.models.detectors import describe_detector
from tritonpipe.models.image_models import describe_image_model
from tritonpipe.models.sources import ModelSource
from tritonpipe.models.texts import describe_text_model
from tritonpipe.networks import heads
from tritonpipe.networks.candidates import HeadContext
from tritonpipe.networks.image_runner import ImageRunner
from tritonpipe.networks.loaders import hub_image, hub_text, load_runner
from tritonpipe.networks.runtime import Runtime
from tritonpipe.tasks import TASKS
from tritonpipe.vision.framing import Picture, Size


def test_a_pass_stays_on_the_gpu(small):
    specimen, keys = small
    if keys["model"].endswith(".onnx"):
        pytest.skip("ONNX Runtime does not run on torch's tensors")
    elif keys["model"].endswith(".pt2"):
        run_export(specimen.folder / keys["model"])
    else:
        runs = {"detection": detect, "image-classification": classify, "text-embedding": embed}
        runs.get(keys["task"], read)(specimen.folder, keys)


def run_export(path):
    """A .pt2 file can't be read into fake tensors. The meta device is as strict about mixing."""
    meta = torch.device("meta")
    model = Runtime(meta).open(ModelSource("pt2", path))
    [output] = model(torch.zeros(2, 3, 640, 640, device=meta), channels_last=False).values()
    assert (output.device, output.shape) == (meta, (2, 84, 8400))


def detect(folder, keys):
    known = {key: value for key, value in keys.items() if key in DetectorNetwork.model_fields}
    settings = DetectorNetwork(**known, max_batch_size=2)
    card = describe_detector(settings, folder, weights=True)
    decode = getattr(heads, card.family.decoder)
    pictures = [Picture(np.zeros((48, 64, 3), np.uint8), Size(48, 64))] * 2
    with fake_cuda():
        [forward_pass] = load_runner(card, settings, folder, CUDA).run(pictures)
        outputs = [forward_pass.outputs[name].float() for name in card.outputs]
        found = decode(HeadContext(forward_pass.placements[0].canvas, None), *outputs)
    assert found.boxes_xyxy.device == found.scores.device == CUDA
    assert found.boxes_xyxy.shape == (2, found.scores.shape[1], 4)


def classify(folder, keys):
    settings = ImageNetwork(model=keys["model"], max_batch_size=2)
    card = describe_image_model(settings, folder)
    # Smaller than the canvas, which is otherwise filled through numpy: fake tensors have none.
    pictures = [Picture(np.zeros((48, 64, 3), np.uint8), Size(48, 64))] * 2
    with fake_cuda():
        runner = ImageRunner(hub_image.load_classifier(card, settings, CUDA), card, settings)
        [forward_pass] = runner.run(pictures)
    [logits] = forward_pass.outputs.values()
    assert (logits.device, logits.dtype, logits.shape) == (CUDA, torch.float32, (2, 10))
    assert "fp16 on cuda:0, torch, 2 CUDA graphs" in str(runner)


def read(folder, keys):
    settings = ClassifierSettings(**keys)
    card = describe_text_model(settings, folder)
    with fake_cuda(), torch.inference_mode():
        network = hub_text.load(card, settings, CUDA)
        ids = torch.ones(3, 16, dtype=torch.int64, device=CUDA)
        logits = network.head(network.body(ids, ids, ids * 0)["states"])
    per_token = () if settings.task == "text-classification" else (16,)
    assert (logits.device, logits.dtype) == (CUDA, torch.float32)
    assert logits.shape == (3, *per_token, network.classes)


def embed(folder, keys):
    task = TASKS[keys["task"]]
    settings = task.network_settings(**keys)
    card = task.describe(settings, folder)
    with fake_cuda(), torch.inference_mode():
        network = hub_text.load(card, settings, CUDA)
        ids = torch.ones(3, 16, dtype=torch.int64, device=CUDA)
        vectors = network.head(network.pool(network.body(ids, ids, ids * 0)["states"], ids, ids))
    assert (vectors.device, vectors.dtype, vectors.shape) == (CUDA, torch.float32, (3, 64))


def test_a_tensor_left_on_the_cpu_is_caught():
    with fake_cuda(), pytest.raises(RuntimeError, match="device"):
        torch.ones(2, device=CUDA) + torch.ones(2)
