"""How busy the GPU is while a contender runs."""

import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from tritonpipe.bench.load import Timing

_QUERY = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]


def watched(run: Callable[[], Timing]) -> tuple[Timing, list[float]]:
    """The run's timing, and ten readings a second of the share of time in which a kernel ran."""
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    command = [*_QUERY, f"--id={gpu}", "--loop-ms=100"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as smi,
        ThreadPoolExecutor(1) as reader,
    ):
        start = time.monotonic()
        readings = reader.submit(list, ((time.monotonic() - start, line) for line in smi.stdout))
        try:
            timing = run()
        finally:
            smi.terminate()
    # A reading looks back, so the first ones still show the contender before. The last ones come
    # after the clock has stopped. A partition of a GPU (MIG) reads "[N/A]".
    return timing, [
        int(percent) / 100
        for seconds, percent in readings.result()
        if timing.seconds / 3 < seconds < timing.seconds and percent.strip().isdigit()
    ]
