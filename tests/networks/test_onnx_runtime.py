import fcntl
import os
from types import SimpleNamespace

import pytest
import torch

from tritonpipe.contract.settings import Compute
from tritonpipe.models.sources import ModelSource
from tritonpipe.networks.borrowing import Borrowing
from tritonpipe.networks.engines import onnx_runtime
from tritonpipe.networks.loaders.exported import open_network
from tritonpipe.networks.network import convert_network
from tritonpipe.networks.runtime import Traits, choose_runtime
from tritonpipe.vision.framing import Size

PIXELS = torch.linspace(0, 1, 144).view(3, 3, 4, 4)


@pytest.fixture
def engine_for(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "weights").write_bytes(b"the same file")

    def load(function, engine="auto", threads=2):
        torch.set_num_threads(threads)
        settings, traits = Compute(engine=engine), Traits(convertible=True)
        runtime = choose_runtime(torch.device("cpu"), settings, traits)
        network = convert_network(
            lambda pixels: {"out": function(pixels)}, Size(4, 4), tmp_path / "weights", runtime
        )
        for forward in (network.forward, network.single_threaded or network.forward):
            assert forward(PIXELS)["out"].allclose(function(PIXELS))
        return network.runtime.engine.name

    threads = torch.get_num_threads()
    yield load
    torch.set_num_threads(threads)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_second_start_exports_nothing(engine_for, monkeypatch, threads):
    assert engine_for(torch.exp) == "ONNX Runtime"
    monkeypatch.setattr(torch.onnx, "export", None)
    assert engine_for(torch.exp, threads=threads) == "ONNX Runtime"


def test_a_batch_keeps_its_order_while_another_instance_is_at_work(engine_for, tmp_path):
    engine_for(torch.exp)
    other = os.open(tmp_path / "tritonpipe", os.O_RDONLY)
    fcntl.flock(other, fcntl.LOCK_SH)
    assert engine_for(torch.exp, threads=1) == "ONNX Runtime"
    os.close(other)


def test_instances_meet_though_each_made_its_own_export(engine_for, tmp_path, monkeypatch):
    instances = []

    def telling(one_core, all_cores, lock_folder):
        instances.append(Borrowing(lambda work: "one_core", lambda work: work(), lock_folder))
        return one_core

    monkeypatch.setattr(onnx_runtime, "Borrowing", telling)
    for _ in range(2):
        engine_for(torch.exp, threads=1)
        next(tmp_path.glob("tritonpipe/*.onnx")).unlink()
    first, second = instances
    assert first(lambda: "all_cores") == "all_cores"
    assert first(lambda: second(lambda: "all_cores")) == "one_core"


def test_a_stale_or_damaged_export_is_replaced(engine_for, tmp_path):
    engine_for(torch.exp)
    assert engine_for(torch.sigmoid) == "ONNX Runtime"
    [cached] = tmp_path.glob("tritonpipe/*.onnx")
    cached.write_bytes(b"junk")
    assert engine_for(torch.sigmoid) == "ONNX Runtime"


def test_torch_runs_what_cannot_be_exported_or_if_asked(engine_for):
    assert engine_for(torch.special.bessel_j0) == "torch"
    assert engine_for(torch.exp, engine="torch") == "torch"


def test_networks_that_share_their_weights_keep_an_export_each(engine_for, monkeypatch):
    def pooled(pixels):
        return pixels.mean((2, 3))

    engine_for(torch.exp), engine_for(pooled)
    monkeypatch.setattr(torch.onnx, "export", None)
    assert engine_for(torch.exp) == engine_for(pooled) == "ONNX Runtime"


@pytest.mark.parametrize(
    ("batch", "size", "threads", "shared_out"),
    [
        (1, Size(4, 4), 2, True),
        (2, Size(4, 4), 2, False),
        (1, Size(4, 4), 1, False),
        (1, Size(1280, 1280), 2, False),
        (1, None, 2, False),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_small_file_also_runs_on_a_thread_a_picture(
    engine_for, tmp_path, batch, size, threads, shared_out
):
    torch.set_num_threads(threads)
    torch.onnx.export(torch.nn.Tanh(), (PIXELS[:batch],), tmp_path / "it.onnx", dynamo=False)
    signature = SimpleNamespace(
        fixed_batch=batch, channels=3, channels_last=False, unbatched=(), max_batch=None
    )
    source = ModelSource("onnx", tmp_path / "it.onnx")
    network = open_network(source, signature, size, Compute(), torch.device("cpu"))
    assert bool(network.single_threaded) == shared_out
    [found] = (network.single_threaded or network.forward)(PIXELS[:1]).values()
    assert found.allclose(PIXELS[:1].tanh(), atol=1e-6)
