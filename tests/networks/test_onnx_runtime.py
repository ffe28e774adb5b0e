import fcntl
import os

import pytest
import torch

from tritonpipe.networks.borrowing import Borrowing
from tritonpipe.networks.engines import onnx_runtime
from tritonpipe.networks.runtime import Runtime
from tritonpipe.vision.framing import Size

PIXELS = torch.linspace(0, 1, 144).view(3, 3, 4, 4)


@pytest.fixture
def fastest(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "weights").write_bytes(b"the same file")

    def load(function, engine="auto", threads=2):
        runtime = Runtime(torch.device("cpu"), threads=threads)
        network = onnx_runtime.fastest(
            lambda pixels: {"out": function(pixels)},
            runtime,
            engine,
            Size(4, 4),
            tmp_path / "weights",
        )
        for forward in (network.forward, network.solo or network.forward):
            assert forward(PIXELS)["out"].allclose(function(PIXELS))
        return network.runtime.engine

    threads = torch.get_num_threads()
    yield load
    torch.set_num_threads(threads)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_second_start_exports_nothing(fastest, monkeypatch, threads):
    assert fastest(torch.exp) == "ONNX Runtime"
    monkeypatch.setattr(torch.onnx, "export", None)
    assert fastest(torch.exp, threads=threads) == "ONNX Runtime"


def test_a_batch_keeps_its_order_while_another_instance_is_at_work(fastest, tmp_path):
    fastest(torch.exp)
    other = os.open(tmp_path / "tritonpipe", os.O_RDONLY)
    fcntl.flock(other, fcntl.LOCK_SH)
    assert fastest(torch.exp, threads=1) == "ONNX Runtime"
    os.close(other)


def test_instances_meet_though_each_made_its_own_export(fastest, tmp_path, monkeypatch):
    instances = []

    def telling(narrow, wide, meeting_place):
        instances.append(Borrowing(lambda work: "narrow", lambda work: work(), meeting_place))
        return narrow

    monkeypatch.setattr(onnx_runtime, "Borrowing", telling)
    for _ in range(2):
        fastest(torch.exp, threads=1)
        next(tmp_path.glob("tritonpipe/*.onnx")).unlink()
    first, second = instances
    assert first(lambda: "wide") == "wide"
    assert first(lambda: second(lambda: "wide")) == "narrow"


def test_a_stale_or_damaged_export_is_replaced(fastest, tmp_path):
    fastest(torch.exp)
    assert fastest(torch.sigmoid) == "ONNX Runtime"
    [cached] = tmp_path.glob("tritonpipe/*.onnx")
    cached.write_bytes(b"junk")
    assert fastest(torch.sigmoid) == "ONNX Runtime"


def test_torch_runs_what_cannot_be_exported_or_if_asked(fastest):
    assert fastest(torch.special.bessel_j0) == "torch"
    assert fastest(torch.exp, engine="torch") == "torch"
