import pytest
import torch
from transformers import RTDetrConfig, RTDetrImageProcessor

from tritonpipe.contract.settings import DetectorNetwork
from tritonpipe.errors import ConfigError
from tritonpipe.models.detectors import describe_detector
from tritonpipe.models.scaling import (
    IMAGENET,
    ZERO_TO_255,
    ZERO_TO_ONE,
    choose_channels,
    choose_scaling,
)


def seen(scaling, pixel=204):
    return (pixel / 255 - scaling.mean[0]) / scaling.std[0]


@pytest.mark.parametrize(
    ("keys", "usual", "expected", "warns"),
    [
        ({}, ZERO_TO_255, 204, False),
        ({"pixel_range": "0..255"}, IMAGENET, 204, False),
        ({"pixel_range": "0..255", "mean": 0, "std": 1}, ZERO_TO_ONE, 204, False),
        ({"pixel_range": "0..255", "mean": 104}, ZERO_TO_ONE, 100, False),
        ({"pixel_range": "0..1", "mean": 0, "std": 1}, ZERO_TO_255, 0.8, False),
        ({"pixel_range": "0..1", "std": 2}, ZERO_TO_ONE, 0.4, False),
        ({"mean": 0.5, "std": 0.5}, ZERO_TO_ONE, 0.6, False),
        ({"mean": 127.5, "std": 127.5}, ZERO_TO_ONE, 0.6, False),
        ({"mean": 104, "std": 1}, ZERO_TO_ONE, 100, False),
        ({"mean": 104}, ZERO_TO_255, 100, False),
        ({"mean": [0, 0, 0], "std": [1, 1, 1]}, ZERO_TO_ONE, 0.8, True),
        ({"std": 1}, ZERO_TO_255, 0.8, True),
        ({"mean": 104}, ZERO_TO_ONE, 100 / 255, True),
    ],
)
def test_what_a_network_sees_of_a_pixel_of_204(caplog, keys, usual, expected, warns):
    scaling = choose_scaling(DetectorNetwork(model="m", **keys), usual)
    assert seen(scaling) == pytest.approx(expected)
    assert ("set pixel_range" in caplog.text) == warns


@pytest.mark.parametrize("spelling", ["0..255", "0-255", 255, "255", [0, 255], "[0,255]"])
def test_a_pixel_range_may_be_spelt_in_the_usual_ways(spelling):
    assert DetectorNetwork(model="m", pixel_range=spelling).pixel_range == "0..255"


def test_another_pixel_range_is_refused():
    with pytest.raises(ConfigError, match=r"pixel_range: expected '0\.\.1' or '0\.\.255'"):
        DetectorNetwork.from_parameters({"model": "m", "pixel_range": "-1..1"})


@pytest.mark.parametrize(
    ("stored", "usual", "expected", "warns"),
    [("auto", "bgr", "bgr", False), ("rgb", "rgb", "rgb", False), ("rgb", "bgr", "rgb", True)],
)
def test_a_stated_channel_order_holds(caplog, stored, usual, expected, warns):
    settings = DetectorNetwork.from_parameters({"model": "m", "channels": stored})
    assert choose_channels(settings, usual) == expected
    assert bool(caplog.text) == warns


@pytest.mark.parametrize(
    "keys", [{}, {"do_rescale": False}, {"rescale_factor": 1 / 127.5, "do_normalize": True}]
)
def test_a_transformers_folder_is_scaled_as_its_processor_does_it(tmp_path, keys):
    processor = RTDetrImageProcessor(size={"height": 8, "width": 8}, **keys)
    processor.save_pretrained(tmp_path / "m")
    RTDetrConfig().save_pretrained(tmp_path / "m")
    pixels = torch.full((3, 8, 8), 204, dtype=torch.uint8)
    expected = float(processor(pixels, return_tensors="pt")["pixel_values"][0, 0, 0, 0])
    card = describe_detector(DetectorNetwork(model="m"), tmp_path)
    assert seen(card.scaling) == pytest.approx(expected, rel=1e-5)
