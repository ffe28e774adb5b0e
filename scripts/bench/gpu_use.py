"""How busy the GPU is while a contender runs."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

_QUERY = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--id=0"]


@contextmanager
def sampled_into(shares: list[float]) -> Iterator[None]:
    """Adds readings of the share of time in which a kernel ran, ten a second."""
    with subprocess.Popen([*_QUERY, "--loop-ms=100"], stdout=subprocess.PIPE, text=True) as smi:
        try:
            yield
        finally:
            smi.terminate()
        percents = smi.stdout.read().split()
    # A reading looks back, so the first ones still show the contender before.
    shares += [int(percent) / 100 for percent in percents[len(percents) // 3 :]]
