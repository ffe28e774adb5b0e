"""A bare Triton that loads models on request, and says what becomes of them."""

import itertools
import os
import queue
import signal
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from tritonclient import grpc
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

from tritonpipe.server.addresses import ANY_FREE_PORTS
from tritonpipe.server.installation import find_installation


def save(files, folder, suffix=""):
    """With a suffix, `m` and `e` get names that no other case has."""
    for path, text in files.items():
        model, _, rest = path.partition("/")
        for name in "me":
            text = text.replace(f'name: "{name}"', f'name: "{name}{suffix}"')
        target = folder / f"{model}{suffix}" / rest
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(text.encode(errors="surrogateescape"))


@contextmanager
def bare_triton(scratch, *flags):
    installation, regions = find_installation(), f"referee_{uuid.uuid4().hex}_"
    installation.lay_out_backends(scratch / "backends")
    (scratch / "models").mkdir()
    port = ANY_FREE_PORTS.reserved().grpc
    command = [
        installation.binary,
        f"--model-repository={scratch / 'models'}",
        f"--backend-directory={scratch / 'backends'}",
        f"--backend-config=python,shm-region-prefix-name={regions}",
        *("--model-control-mode=explicit", "--model-load-thread-count=16"),
        *("--allow-http=false", "--allow-metrics=false"),
        *("--grpc-address=127.0.0.1", f"--grpc-port={port}", *flags),
    ]
    with (scratch / "log").open("wb") as log:
        process = subprocess.Popen(
            command, env=installation.environment(), stdout=log, stderr=log, start_new_session=True
        )
    try:
        while "Started GRPC" not in (said := (scratch / "log").read_text()):
            assert process.poll() is None, said
            time.sleep(0.05)
        with grpc.InferenceServerClient(f"127.0.0.1:{port}") as client:
            yield Referee(client, scratch)
    finally:  # A load that hangs would hold up a gentler stop.
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        for region in Path("/dev/shm").glob(f"{regions}*"):
            region.unlink()


class Referee:
    def __init__(self, client, scratch):
        self._client, self._log, self.models = client, scratch / "log", scratch / "models"
        self._cases = itertools.count()

    def verdict(self, files):
        """`crashes`, `refuses`, `fails` or `works`, and Triton's own words."""
        number = next(self._cases)
        save(files, self.models, number)
        model = f"e{number}" if "e/config.pbtxt" in files else f"m{number}"
        if (refusal := self.load(model)) is not None:
            if "Signal (11) received" in self._log.read_text(errors="replace"):
                return "crashes", refusal
            assert self._client.is_server_live()  # A dead server refuses everything.
            return "refuses", refusal
        try:
            config = self._client.get_model_config(model).config
            for tensors in _requests(config, self._client.get_model_metadata(model).inputs):
                if config.model_transaction_policy.decoupled:
                    self._stream(model, tensors)
                else:
                    self._client.infer(model, tensors, client_timeout=60)
        except InferenceServerException as error:
            return "fails", error.message()
        finally:
            for name in "em":
                self._client.unload_model(f"{name}{number}")
        return "works", ""

    def _stream(self, model, tensors):
        """Triton serves a decoupled model over a gRPC stream only."""
        errors = queue.SimpleQueue()
        self._client.start_stream(lambda result, error: errors.put(error))
        try:
            self._client.async_stream_infer(model, tensors)
            if error := errors.get(timeout=60):
                raise error
        finally:
            self._client.stop_stream()

    def load(self, model):
        """Triton's words if it refuses the model, or else None."""
        pool = ThreadPoolExecutor(1)
        loading = pool.submit(self._client.load_model, model, client_timeout=300)
        pool.shutdown(wait=False)
        # With no model file, the load never returns; only the log tells.
        missing = f"model file not found in '{self.models / model}/"
        while not wait([loading], timeout=0.1).done:
            if missing in self._log.read_text(errors="replace"):
                return missing
        return loading.exception() and str(loading.exception())


def _requests(config, inputs):
    """What the config allows: the smallest and largest batch, with and without what is optional."""
    optional = {entry.name for entry in config.input if entry.optional}
    for batch in {1, config.max_batch_size or 1}:
        for left_out in ((), optional):
            tensors = []
            for entry in inputs:
                shape = [4 if size == -1 else size for size in entry.shape]
                shape[0] = batch if config.max_batch_size else shape[0]
                tensor = grpc.InferInput(entry.name, shape, entry.datatype)
                tensor.set_data_from_numpy(np.ones(shape, triton_to_np_dtype(entry.datatype)))
                tensors += [] if entry.name in left_out else [tensor]
            yield tensors
