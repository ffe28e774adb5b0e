"""The cached files of a network that is converted for OpenVINO, and the program that writes them.

It is a program of its own, since a process that has once traced a network keeps 0.4 GB for good.
"""

import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tritonpipe.errors import ModelError, gist, last_line
from tritonpipe.networks.conversions import Traceable
from tritonpipe.networks.outputs import Forward
from tritonpipe.networks.process import hide_needless_libraries, release_memory

GRAPH, WEIGHTS, EXPECTED = ".xml", ".bin", ".pt"
"""The files' suffixes. The last holds torch's outputs for `trial_pictures`."""
_BAD_MODEL = 3
"""The exit status for a network that does not load in torch either."""


def import_openvino() -> Any:
    # If it finds this package, OpenVINO reports to its makers as soon as it is imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def trial_pictures() -> list[Tensor]:
    """Noise, in sizes that the trace has not met. 1x1 finds layers that refuse a tiny map."""
    seeded = torch.Generator().manual_seed(0)
    return [torch.randn(1, 3, *size, generator=seeded) for size in ((141, 107), (1, 1))]


def write_files(build: Callable[[], Forward], stem: Path) -> None:
    """Convert the network that `build` gives, in a child process."""
    command = [sys.executable, "-P", "-W", "ignore", "-m", __name__]
    child = subprocess.run(command, input=pickle.dumps((build, stem)), capture_output=True)
    if child.returncode != 0:
        kind = ModelError if child.returncode == _BAD_MODEL else RuntimeError
        cause = last_line(child.stderr.decode(errors="replace"))
        raise kind(cause or f"converting it crashed ({child.returncode})")


@torch.no_grad()
def _convert(build: Callable[[], Forward], stem: Path) -> None:
    openvino, forward = import_openvino(), build()
    expected = list(map(forward, trial_pictures()))
    release_memory()
    # Pixels lie in memory with their channels last. In this form, nothing need copy them.
    model = openvino.convert_model(
        Traceable(lambda pixels: forward(pixels.permute(0, 3, 1, 2))),
        example_input=torch.zeros(1, 96, 160, 3),
        input=[1, -1, -1, 3],
    )
    for output, name in zip(model.outputs, expected[0], strict=True):
        output.set_names({name})
    openvino.save_model(model, stem.with_suffix(GRAPH), compress_to_fp16=False)
    torch.save(expected, stem.with_suffix(EXPECTED))


if __name__ == "__main__":
    hide_needless_libraries()
    try:
        _convert(*pickle.load(sys.stdin.buffer))
    except ModelError as error:
        print(gist(error), file=sys.stderr)
        sys.exit(_BAD_MODEL)
    except Exception as error:
        sys.exit(str(error) or type(error).__name__)
