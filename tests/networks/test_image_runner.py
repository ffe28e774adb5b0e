"""The path that CUDA takes (fixed canvases, a mask, recorded passes), run on the CPU."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from tests.support import DETR
from tests.support.pictures import rgb
from tests.support.recorder import graphs_on_the_cpu
from tritonpipe.contract.settings import DetectorSettings
from tritonpipe.models import families
from tritonpipe.models.detectors import describe_detector
from tritonpipe.networks.canvas import fixed_canvases, on_smallest
from tritonpipe.networks.engines import open_vino
from tritonpipe.networks.engines.cuda_graphs import CudaGraphs
from tritonpipe.networks.image_runner import ImageRunner
from tritonpipe.networks.loaders import hub_detector
from tritonpipe.networks.network import Network
from tritonpipe.networks.runtime import Runtime
from tritonpipe.networks.selection import HeadDecoder
from tritonpipe.samples import sample_photos
from tritonpipe.vision.framing import Picture, Size

CPU = torch.device("cpu")
PHOTO = rgb(sample_photos()[0])[::2, ::2]


def picture(pixels):
    return Picture(pixels, Size(*pixels.shape[:2]))


def detr(tmp_path, precision="fp32", size=256, engine="auto"):
    settings = DetectorSettings(model=DETR, input_size=size, precision=precision, engine=engine)
    card = describe_detector(settings, tmp_path, weights=True)
    return hub_detector.load(card, settings, tmp_path, CPU), card, settings


@given(st.integers(1, 9000), st.integers(1, 9000), st.sampled_from([800, 480, 333]))
@example(20, 1360, 800)
@example(400, 801, 480)
def test_every_picture_has_a_canvas(height, width, size):
    framing = replace(families.DETR.framing, size=Size(size, round(size * 1333 / 800)))
    placement = on_smallest(fixed_canvases(framing), framing.place(Size(height, width)))
    assert len(fixed_canvases(framing)) <= 9
    assert all(side >= part for side, part in zip(placement.canvas, placement.resized, strict=True))


def test_on_a_canvas_a_picture_gets_what_transformers_gives_it_alone(tmp_path, monkeypatch):
    graphs_on_the_cpu(monkeypatch)
    network, card, settings = detr(tmp_path, engine="torch", size=128)
    settings = settings.model_copy(update={"max_batch_size": 2})
    runner = ImageRunner(network, card, settings)
    small = PHOTO[::2, ::2]
    pictures = [picture(small[:, :135]), picture(small[:, :147])]
    [forward_pass] = runner.run(pictures)
    layers = HeadDecoder(card, 91, None).layers(forward_pass, [0, 0])

    processor = AutoImageProcessor.from_pretrained(DETR)
    model = AutoModelForObjectDetection.from_pretrained(DETR)
    for item, ours in zip(pictures, layers, strict=True):
        size = {"shortest_edge": 128, "longest_edge": 213}
        with torch.no_grad():
            outputs = model(**processor(item.pixels, size=size, return_tensors="pt"))
        [theirs] = processor.post_process_object_detection(outputs, 0, [(1, 1)])
        assert ours.scores == pytest.approx(theirs["scores"].numpy(), abs=1e-3)
        assert ours.boxes_yxyx == pytest.approx(theirs["boxes"].numpy()[:, [1, 0, 3, 2]], abs=1e-3)


def test_every_graph_is_captured_at_load(tmp_path, monkeypatch):
    def forward(pixels, mask):
        return {"area": mask.sum((1, 2))}

    settings = DetectorSettings(model=DETR, input_size=480, max_batch_size=3)
    card, recorder = describe_detector(settings, tmp_path), graphs_on_the_cpu(monkeypatch)
    network = Network(forward, Runtime(CPU, engine=CudaGraphs()), takes_mask=True)
    runner = ImageRunner(network, card, settings)
    assert recorder.count == len(fixed_canvases(card.framing)) * len((1, 2, 3))

    sizes = [(480, 640)] * 5 + [(640, 480), (400, 801), (20, 1360)]
    passes = list(runner.run([picture(np.zeros((*size, 3), np.uint8)) for size in sizes]))
    assert [forward_pass.indices for forward_pass in passes[:3]] == [[0, 1, 2], [3, 4], [5]]
    assert passes[1].outputs["area"].tolist() == [480 * 640] * 2
    assert sum(len(forward_pass.indices) for forward_pass in passes) == len(sizes)
    assert recorder.count == len(fixed_canvases(card.framing)) * 3


def test_only_pictures_of_one_shape_share_a_pass_on_the_cpu(tmp_path):
    runner = ImageRunner(*detr(tmp_path, engine="torch"))
    passes = runner.run([picture(PHOTO), picture(PHOTO[:, :200]), picture(PHOTO[::-1])])
    assert [forward_pass.indices for forward_pass in passes] == [[0, 2], [1]]


def test_a_pass_that_runs_out_of_memory_is_halved(tmp_path):
    def forward(pixels):
        if len(pixels) > 2:
            raise torch.OutOfMemoryError
        return {"mean": pixels.mean((1, 2, 3))}

    settings = DetectorSettings(model=DETR, input_size=32)
    runner = ImageRunner(
        Network(forward, Runtime(CPU)), describe_detector(settings, tmp_path), settings
    )
    passes = runner.run([picture(PHOTO)] * 5)
    assert [forward_pass.indices for forward_pass in passes] == [[0, 1], [2], [3, 4]]


def test_of_many_pictures_each_gets_a_worker_for_its_pass_and_what_follows(tmp_path):
    def forward(pixels):
        return {"mean": pixels.mean((1, 2, 3))}

    def finish(forward_pass):
        in_worker = threading.current_thread() is not threading.main_thread()
        return forward_pass.indices, forward_pass.outputs["mean"].tolist(), in_worker

    settings = DetectorSettings(model=DETR, input_size=32, mean=(0, 0, 0), std=(1, 1, 1))
    network = Network(forward, Runtime(CPU, threads=3), single_threaded=forward)
    runner = ImageRunner(network, describe_detector(settings, tmp_path), settings)
    black, white = picture(PHOTO * 0), picture(PHOTO | 255)
    assert list(runner.map(finish, [black, black])) == [([0, 1], [0, 0], False)]
    found = list(runner.map(finish, [black, white, black]))
    assert found == [([0], [0], True), ([1], [pytest.approx(1)], True), ([2], [0], True)]


@pytest.mark.parametrize("with_openvino", [False, True])
def test_bf16_finds_what_fp32_finds(tmp_path, monkeypatch, with_openvino):
    if with_openvino and torch.backends.cpu.get_cpu_capability() != "AVX512":
        pytest.skip("OpenVINO needs AVX-512 for BF16, which it emulates if it must")
    monkeypatch.setattr(open_vino, "has_native_bf16", lambda: with_openvino)

    def best(precision):
        network, card, settings = detr(tmp_path, precision, size=200)
        assert precision == "fp32" or (network.runtime.engine.name == "OpenVINO") == with_openvino
        [forward_pass] = ImageRunner(network, card, settings).run([picture(PHOTO)])
        [layers] = HeadDecoder(card, 91, None).layers(forward_pass, [0])
        return layers

    exact, lowered = best("fp32"), best("bf16")
    sure = exact.scores > 0.95
    assert sure.any()
    assert lowered.classes[sure].tolist() == exact.classes[sure].tolist()
    assert lowered.boxes_yxyx[sure] == pytest.approx(exact.boxes_yxyx[sure], abs=0.02)
