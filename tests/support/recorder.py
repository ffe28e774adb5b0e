"""The path of CUDA graphs, on the CPU."""

from tritonpipe.networks import runtime
from tritonpipe.networks.engines import cuda_graphs


class Recorder:
    """Does on the CPU what a CUDA graph does: reads fixed inputs and overwrites fixed outputs."""

    count = 0

    def __call__(self, run):
        self.count += 1
        outputs = run()

        def replay():
            for name, value in run().items():
                outputs[name].copy_(value)

        return replay, outputs


def graphs_on_the_cpu(monkeypatch):
    """Run every network in the engine of CUDA graphs. Returns the recorder that it will use."""
    recorder = Recorder()
    monkeypatch.setattr(runtime, "ENGINES", [cuda_graphs.CudaGraphs()])
    monkeypatch.setattr(cuda_graphs.CudaGraphs, "accepts", lambda *_: True)
    monkeypatch.setattr(cuda_graphs, "_CudaRecorder", lambda: recorder)
    return recorder
