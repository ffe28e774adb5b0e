"""Makes a stage into a model for Triton's Python backend."""

import json
import logging
import math
import os
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from tritonpipe.contract.activity import at_work
from tritonpipe.contract.devices import DeviceRequest
from tritonpipe.contract.tensors import Tensor
from tritonpipe.errors import LOG_MARK, InvalidInput, ModelError, TritonpipeError
from tritonpipe.stages.quarantine import Quarantine
from tritonpipe.stages.stage import Context, Reply, Request, Stage

log = logging.getLogger("tritonpipe")


def triton_model(stage_class: type[Stage[Any]]) -> type:
    """The class that a `model.py` must offer as `TritonPythonModel`."""

    class TritonPythonModel:
        def initialize(self, args: dict[str, str]) -> None:
            self._name = args["model_name"]
            self._context = _context(args)
            log.handlers, log.propagate = [_TritonLog(self._name)], False
            log.setLevel(logging.INFO)
            try:
                self._stage = stage_class(self._context)
            except TritonpipeError as error:
                raise triton.TritonModelException(str(error)) from None
            self._quarantine = Quarantine(self._name, self._stage, self._context.outputs)

        def execute(self, requests: list[Any]) -> list[Any]:
            with at_work():
                unpacked = [_request(request) for request in requests]
                readable = [request for request in unpacked if isinstance(request, Request)]
                replies = iter(self._quarantine.execute(readable))
                results = [next(replies) if isinstance(r, Request) else r for r in unpacked]
                if any(isinstance(result, ModelError) for result in results):
                    _exit_if_cuda_is_lost(self._name)
                return [_response(self._name, result) for result in results]

    return TritonPythonModel


def _context(args: dict[str, str]) -> Context:
    config = json.loads(args["model_config"])
    # A model that Triton does not batch has the items' dimension among its dims.
    first = 0 if config["max_batch_size"] else 1

    def tensor(entry: dict[str, Any]) -> Tensor:
        datatype = entry["data_type"].removeprefix("TYPE_").replace("STRING", "BYTES")
        dims = tuple(map(int, entry["dims"][first:]))
        return Tensor(entry["name"], datatype, dims, entry.get("optional", False))

    return Context(
        Path(args["model_repository"]),
        {key: value["string_value"] for key, value in config["parameters"].items()},
        tuple(map(tensor, config["input"])),
        tuple(map(tensor, config["output"])),
        _device(args),
        sum(group["count"] for group in config["instance_group"]),
    )


def _device(args: dict[str, str]) -> DeviceRequest:
    # Triton has turned KIND_AUTO into one of the others by now, so only the file tells.
    path = Path(args["model_repository"], "config.pbtxt")
    config = re.sub(rb"#.*", b"", path.read_bytes()) if path.exists() else b""
    if args["model_instance_kind"] == "GPU":
        gpu = int(args["model_instance_device_id"])
        return DeviceRequest("cuda" if b"KIND_GPU" in config else "auto", gpu)
    return DeviceRequest("cpu" if re.search(rb"KIND_(CPU|MODEL)", config) else "auto")


def _exit_if_cuda_is_lost(model: str) -> None:
    """After a sticky CUDA error every request would fail. Only a new process can recover."""
    if "torch" in sys.modules:
        from tritonpipe.networks.runtime import sticky_cuda_error

        if cause := sticky_cuda_error():
            # Not through Triton's logger, whose queue would end with the process.
            print(f"{LOG_MARK} {model}: exiting, since its GPU is lost: {cause}", flush=True)
            os._exit(1)


def _request(request: Any) -> Request | InvalidInput:
    try:
        parameters = json.loads(request.parameters())
    except ValueError:  # Triton passes on whatever bytes it was sent.
        return InvalidInput("a parameter can't be read; expected UTF-8 text or a number")
    for name, value in parameters.items():
        if isinstance(value, float) and not math.isfinite(value):
            return InvalidInput(f"parameter {name[:80]}: expected a finite number, got {value}")
    inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
    return Request(inputs, parameters, request.requested_output_names())


def _response(model: str, result: Reply | TritonpipeError) -> Any:
    if isinstance(result, InvalidInput):
        error = triton.TritonError(_encodable(str(result)), triton.TritonError.INVALID_ARG)
    elif isinstance(result, TritonpipeError):
        error = triton.TritonError(_encodable(f"{model}: {result}"), triton.TritonError.INTERNAL)
    else:
        tensors = [triton.Tensor(name, np.ascontiguousarray(v)) for name, v in result.items()]
        return triton.InferenceResponse(tensors)
    return triton.InferenceResponse(error=error)


def _encodable(message: str) -> str:
    return message.encode(errors="replace").decode()


class _TritonLog(logging.Handler):
    def __init__(self, model: str) -> None:
        super().__init__()
        self._model = model

    def emit(self, record: logging.LogRecord) -> None:
        write = triton.Logger.log_warn if record.levelno > logging.INFO else triton.Logger.log_info
        write(_encodable(f"{LOG_MARK} {self._model}: {self.format(record)}"))
