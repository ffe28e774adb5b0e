"""What a stage's counters and access log cost for each batch, timed inside a real Triton."""

import tempfile
from pathlib import Path

import numpy as np

from tritonpipe import Client
from tritonpipe.contract.logs import LogOptions
from tritonpipe.server.serving import ServeOptions, serve_repository

CONFIG = """
name: "timed" backend: "python" max_batch_size: 1
input { name: "X" data_type: TYPE_FP64 dims: [1] }
output { name: "SECONDS" data_type: TYPE_FP64 dims: [1] }
instance_group { kind: KIND_CPU }
"""
# Answers each request with the time that the report of the one before it took.
MODEL = """
import time
import numpy as np
from tritonpipe.stages import backend
from tritonpipe.stages.stage import SimpleStage

report, seconds = backend._Reporter.report, [0.0]

def timed_report(*arguments):
    began = time.perf_counter()
    report(*arguments)
    seconds[0] = time.perf_counter() - began

class Timed(SimpleStage):
    def __init__(self, context):
        backend._Reporter.report = timed_report

    def answer(self, request):
        return {"SECONDS": np.array([seconds])}

TritonPythonModel = backend.triton_model(Timed)
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "timed", "1").mkdir(parents=True)
        Path(folder, "timed", "config.pbtxt").write_text(CONFIG)
        Path(folder, "timed", "1", "model.py").write_text(MODEL)
        for name, access in (("counters", False), ("counters and access log", True)):
            options = ServeOptions(log=LogOptions(access=access))
            with (
                serve_repository(Path(folder), options) as triton,
                Client(triton.addresses.http_url) as client,
            ):
                replies = [client.infer("timed", {"X": np.zeros((1, 1))}) for _ in range(3000)]
            median, tail = np.percentile([r["SECONDS"] for r in replies[100:]], [50, 99]) * 1e6
            print(f"{name}: median {median:.0f} µs, p99 {tail:.0f} µs")


if __name__ == "__main__":
    main()
