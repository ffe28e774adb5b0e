"""Makes a stage into a model for Triton's Python backend."""

import ctypes
import json
import logging
import math
import os
import re
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from tritonpipe.contract.activity import at_work
from tritonpipe.contract.devices import DeviceRequest
from tritonpipe.contract.logs import LEVELS, STAGE_LOG_VARIABLE, Level, LogEntry
from tritonpipe.contract.metrics import StageLabels
from tritonpipe.contract.settled import ASK
from tritonpipe.contract.tensors import Tensor
from tritonpipe.errors import LOG_MARK, InvalidInput, ModelError, TritonpipeError, Unavailable
from tritonpipe.stages.background import Background
from tritonpipe.stages.metrics import Increment, StageMetrics
from tritonpipe.stages.quarantine import Quarantine
from tritonpipe.stages.request_log import RequestLog, outcome_of
from tritonpipe.stages.stage import Context, Deferred, Reply, Request, Stage, execute
from tritonpipe.stages.timeouts import Timeouts

log = logging.getLogger("tritonpipe")


class _SettledReply(InvalidInput):
    """See `contract.settled`. It is no failure, so it is neither counted nor logged."""


def triton_model(stage_class: type[Stage[Any]]) -> type:
    """The class that a `model.py` must offer as `TritonPythonModel`."""

    class TritonPythonModel:
        def initialize(self, args: dict[str, str]) -> None:
            self._name = args["model_name"]
            self._context = _context(args)
            labels = StageLabels.of(self._context.folder, self._context.parameters)
            log.handlers, log.propagate = [_StageLog(labels)], False
            log.setLevel(logging.INFO)
            try:
                self._stage = stage_class(self._context)
            except TritonpipeError as error:
                raise triton.TritonModelException(str(error)) from None
            quarantine = Quarantine(self._name, self._stage, self._context.outputs)
            self._timeouts = Timeouts(quarantine.execute, batched=self._stage.batches_requests)
            self._queue_timeout = _queue_timeout(args)
            self._background = Background()
            self._reporter = _Reporter(labels, self._stage)

        def execute(self, requests: list[Any]) -> list[Any]:
            began = time.perf_counter()
            with at_work():
                unpacked = list(map(self._unpack, requests))
                readable = [request for request in unpacked if isinstance(request, Request)]
                replies = iter(self._timeouts.execute(readable))
                results = [next(replies) if isinstance(r, Request) else r for r in unpacked]
                self._reporter.report(requests, results, began)
                if any(isinstance(result, ModelError) for result in results):
                    _exit_if_cuda_is_lost(self._name)
                return list(map(self._respond, requests, unpacked, results))

        def _unpack(self, request: Any) -> Request | InvalidInput:
            unpacked = _request(request, self._queue_timeout)
            if isinstance(unpacked, Request) and ASK in unpacked.parameters:
                return _SettledReply(self._stage.settled.model_dump_json(exclude_none=True))
            return unpacked

        def _respond(self, request: Any, unpacked: Any, result: Reply | TritonpipeError) -> Any:
            """None tells Triton that the response will come through the request's sender."""
            if not isinstance(result, Deferred):
                return _response(self._name, result)
            self._background.submit(partial(self._answer_deferred, request, unpacked))
            return None

        def _answer_deferred(self, request: Any, unpacked: Request) -> None:
            began, now = time.perf_counter(), replace(unpacked, may_defer=False)
            [result] = execute(self._stage, [now], self._context.outputs)
            self._reporter.report([request], [result], began)
            request.get_response_sender().send(
                _response(self._name, result), triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL
            )

        def finalize(self) -> None:
            if hasattr(self, "_reporter"):  # Triton also calls this after a failed load.
                self._background.finish()
                self._reporter.close()

    return TritonPythonModel


class _Reporter:
    """Counts and logs a stage's requests, and says which network answers them."""

    def __init__(self, labels: StageLabels, stage: Stage[Any]) -> None:
        self._metrics = StageMetrics(_open_series, labels, stage.network)
        self._log = RequestLog(labels, _write_log)
        self._lock = threading.Lock()
        self._access = os.environ.get(STAGE_LOG_VARIABLE) == "access"
        if stage.network:
            fields = {"event": "network_loaded", **asdict(labels), **asdict(stage.network)}
            _write_log(LogEntry("info", "loaded", **fields))

    def report(
        self, requests: Sequence[Any], results: Sequence[Reply | TritonpipeError], began: float
    ) -> None:
        """A deferred request is reported when it is answered, from the background thread."""
        seconds = time.perf_counter() - began
        pairs = zip(requests, results, strict=True)
        done = [pair for pair in pairs if not isinstance(pair[1], Deferred | _SettledReply)]
        with self._lock:
            self._metrics.count(outcome_of(result) for _, result in done)
            for request, result in done:
                if isinstance(result, TritonpipeError):
                    self._log.failed(_request_id(request), result)
                if self._access:
                    self._log.answered(
                        _request_id(request), outcome_of(result), len(results), seconds
                    )

    def close(self) -> None:
        self._log.flush()
        self._metrics.close()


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


def _queue_timeout(args: dict[str, str]) -> float:
    """The seconds after which the model's queue drops a request."""
    batching = json.loads(args["model_config"]).get("dynamic_batching", {})
    policy = batching.get("default_queue_policy", {})
    rejects = policy.get("timeout_action", "REJECT") == "REJECT"
    return (rejects and int(policy.get("default_timeout_microseconds", 0)) / 1e6) or math.inf


def _request(request: Any, queue_timeout: float) -> Request | InvalidInput:
    try:
        parameters = json.loads(request.parameters())
    except ValueError:  # Triton passes on whatever bytes it was sent.
        return InvalidInput("a parameter can't be read; expected UTF-8 text or a number")
    for name, value in parameters.items():
        if isinstance(value, float) and not math.isfinite(value):
            return InvalidInput(f"parameter {name[:80]}: expected a finite number, got {value}")
    inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
    timeout = min(queue_timeout, request.timeout() / 1e6 or math.inf)
    return Request(
        inputs, parameters, request.requested_output_names(), may_defer=True, timeout=timeout
    )


def _request_id(request: Any) -> str:
    try:
        return str(request.request_id())
    except UnicodeDecodeError as error:  # Triton passes on whatever bytes it was sent.
        return error.object.decode(errors="replace")


def _response(model: str, result: Reply | TritonpipeError) -> Any:
    if isinstance(result, InvalidInput):
        error = triton.TritonError(_encodable(str(result)), triton.TritonError.INVALID_ARG)
    elif isinstance(result, TritonpipeError):
        code = "UNAVAILABLE" if isinstance(result, Unavailable) else "INTERNAL"
        message = _encodable(f"{model}: {result}")
        error = triton.TritonError(message, getattr(triton.TritonError, code))
    else:
        tensors = [triton.Tensor(name, np.ascontiguousarray(v)) for name, v in result.items()]
        return triton.InferenceResponse(tensors)
    return triton.InferenceResponse(error=error)


def _encodable(message: str) -> str:
    return message.encode(errors="replace").decode()


def _open_series(kind: str, name: str, about: str, labels: Mapping[str, str]) -> Increment:
    """A series that lasts as long as Triton does.

    Triton frees a series when any one process drops its handle, and crashes when another then uses
    it (triton-inference-server/server#8663). So the handles get a reference that is never dropped.
    """
    try:
        family = triton.MetricFamily(name, about, getattr(triton.MetricFamily, kind))
        series = family.Metric(labels=dict(labels))
    except triton.TritonModelException:  # This Triton has no metrics.
        return lambda count: None
    for handle in (family, series):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(handle))
    increment: Increment = series.increment
    return increment


def _write_log(entry: LogEntry) -> None:
    if STAGE_LOG_VARIABLE in os.environ:
        # One write to `serve`'s pipe, which a crash just after it can't lose. The first newline
        # ends any line that another process has left unfinished.
        with suppress(OSError):
            os.write(1, f"\n{LOG_MARK} {entry.to_json()}\n".encode())
    else:
        writers = {"warning": triton.Logger.log_warn, "error": triton.Logger.log_error}
        writers.get(entry.level, triton.Logger.log_info)(_encodable(f"{LOG_MARK} {entry}"))


class _StageLog(logging.Handler):
    def __init__(self, labels: StageLabels) -> None:
        super().__init__()
        self._labels = asdict(labels)

    def emit(self, record: logging.LogRecord) -> None:
        name = record.levelname.lower()
        level: Level = next((known for known in LEVELS if known == name), LEVELS[-1])
        _write_log(LogEntry(level, self.format(record), **self._labels))
