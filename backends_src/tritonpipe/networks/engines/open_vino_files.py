"""The cached files of a network that is converted for OpenVINO, and the program that writes them.

It is a program of its own, since a process that has once traced a network keeps 0.4 GB for good.
"""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tritonpipe.errors import gist
from tritonpipe.networks.conversions import Traceable
from tritonpipe.networks.outputs import Forward

GRAPH, WEIGHTS, EXPECTED = ".xml", ".bin", ".pt"
"""The files' suffixes. The last holds torch's outputs for `trial_picture`."""


def import_openvino() -> Any:
    # If it finds this package, OpenVINO reports to its makers as soon as it is imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def trial_picture() -> Tensor:
    """Noise, in another size than is traced, to find a trace that holds for its own size only."""
    return torch.randn(1, 3, 141, 107, generator=torch.Generator().manual_seed(0))


def write_files(build: Callable[[], Forward], stem: Path) -> None:
    """Convert the network that `build` gives, in a child process."""
    command = [sys.executable, "-P", "-W", "ignore", "-m", __name__]
    child = subprocess.run(command, input=pickle.dumps((build, stem)), capture_output=True)
    if child.returncode != 0:
        last_line = child.stderr.decode(errors="replace").strip().splitlines()[-1:]
        raise RuntimeError("".join(last_line) or f"converting it crashed ({child.returncode})")


@torch.no_grad()
def _convert(build: Callable[[], Forward], stem: Path) -> None:
    openvino, forward = import_openvino(), build()
    expected = forward(trial_picture())
    # Pixels lie in memory with their channels last. In this form, nothing need copy them.
    model = openvino.convert_model(
        Traceable(lambda pixels: forward(pixels.permute(0, 3, 1, 2))),
        example_input=torch.zeros(1, 96, 160, 3),
        input=[1, -1, -1, 3],
    )
    for output, name in zip(model.outputs, expected, strict=True):
        output.set_names({name})
    with tempfile.TemporaryDirectory(dir=stem.parent) as scratch:
        unfinished = Path(scratch) / stem.name
        openvino.save_model(model, unfinished.with_suffix(GRAPH), compress_to_fp16=False)
        torch.save(expected, unfinished.with_suffix(EXPECTED))
        for suffix in (GRAPH, WEIGHTS, EXPECTED):
            unfinished.with_suffix(suffix).replace(stem.with_suffix(suffix))


if __name__ == "__main__":
    try:
        _convert(*pickle.load(sys.stdin.buffer))
    except Exception as error:
        sys.exit(gist(error))
