"""torchvision's SSDs and RT-DETR, with seeded random weights, beside their own post-processing."""

import numpy as np
import pytest
import torch
import transformers
import yaml
from PIL import Image
from torchvision.models import detection

from tests.support.kserve import Caller, assert_detections, torch_rows
from tests.support.pictures import COFFEE, encoded
from tests.support.server import Server

PHOTO = Image.open(COFFEE)

pytestmark = pytest.mark.slow


def lively(model, size, run):
    """Random weights fade the signal out; batch norms calibrated on a photo keep it."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    views = [np.asarray(PHOTO.rotate(angle).resize(size)) for angle in range(0, 360, 45)]
    with torch.no_grad():
        run(torch.tensor(np.stack(views)).permute(0, 3, 1, 2) / 255)
    return model.eval()


def ssdlite():
    model = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None).train()
    return lively(model, (320, 320), lambda x: model.head(list(model.backbone(2 * x - 1).values())))


def ssd300():
    model = detection.ssd300_vgg16(weights_backbone=None, num_classes=6).eval()
    for layer in model.head.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight.data *= 0.1
    return model


def rtdetr():
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16, 32, 64], depths=[1] * 4, out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[16, 32, 64],
        decoder_layers=2,
        num_queries=30,
        num_labels=5,
    )
    model = transformers.RTDetrForObjectDetection(config).train()
    for layer in model.model.decoder.bbox_embed:
        torch.nn.init.normal_(layer.layers[-1].weight, std=0.5)
    return lively(model, (256, 192), model)


@pytest.fixture(scope="module")
def models():
    torch.manual_seed(0)
    return {"ssd300": ssd300(), "ssdlite": ssdlite(), "rtdetr": rtdetr()}


@pytest.fixture(scope="module")
def processor():
    return transformers.RTDetrImageProcessor(size={"height": 192, "width": 256})


@pytest.fixture(scope="module")
def triton(tmp_path_factory, models, processor):
    folder = tmp_path_factory.mktemp("sources")
    torch.save(models["ssd300"].state_dict(), folder / "ssd300.pth")
    torch.save({"model": models["ssdlite"].state_dict(), "epoch": 3}, folder / "ssdlite.pth")
    models["rtdetr"].save_pretrained(folder / "tuned")
    processor.save_pretrained(folder / "tuned")
    (folder / "five.txt").write_text("background\na\nb\nc\nd\ne\n")
    sources = {
        "ssd300": {
            "model": "torchvision:ssd300_vgg16",
            "weights": "ssd300.pth",
            "labels": "five.txt",
        },
        "ssdlite": {"model": "torchvision:ssdlite320_mobilenet_v3_large", "weights": "ssdlite.pth"},
        "rtdetr": {"model": "tuned"},
    }
    common = {"task": "detection", "precision": "fp32"}
    spec = {"pipelines": {name: common | keys for name, keys in sources.items()}}
    (folder / "pipelines.yaml").write_text(yaml.safe_dump(spec))
    with Server("--spec", folder / "pipelines.yaml") as server, Caller(server) as caller:
        yield caller


@pytest.mark.parametrize(("name", "side"), [("ssd300", 300), ("ssdlite", 320)])
def test_torchvisions_ssds_give_torchvisions_detections(triton, models, name, side):
    model, pixels = models[name], np.array(PHOTO.resize((side, side)))
    with torch.no_grad():
        [result] = model([torch.tensor(pixels).permute(2, 0, 1) / 255])
    expected = torch_rows(result, pixels.shape)
    assert len({row[0] for row in expected}) > 100
    # Two more are asked for, as scores at the cut can be equal but for rounding.
    found = triton.detect(
        name, encoded(pixels), score_threshold=model.score_thresh, top_k=len(expected) + 2
    )
    assert_detections(found, expected, pixels=0.1, spare=2)


def test_rtdetr_gives_transformers_detections(triton, models, processor):
    pixels = np.array(PHOTO.resize((200, 120)))
    with torch.no_grad():
        outputs = models["rtdetr"](**processor(pixels, return_tensors="pt"))
    [result] = processor.post_process_object_detection(outputs, 0, [pixels.shape[:2]])
    expected = torch_rows(result, pixels.shape)
    assert len(expected) > 20
    found = triton.detect("rtdetr", encoded(pixels), score_threshold=0)
    assert_detections(found, expected, pixels=0.1)
