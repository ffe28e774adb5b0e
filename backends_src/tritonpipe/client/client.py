"""A typed client for tritonpipe's pipelines."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self, TypedDict, TypeVar, Unpack
from urllib.parse import urlsplit

import numpy as np

from tritonpipe.client.ordering import in_order
from tritonpipe.client.retrying import Retrying
from tritonpipe.client.transport import Json, Transport
from tritonpipe.client.video.job import Job, VideoFrame
from tritonpipe.contract import tensors as t
from tritonpipe.contract.access import API_KEY_VARIABLE
from tritonpipe.contract.results import Detections, TextResult, text_result
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, TritonpipeError, Unavailable, needs_extra

DEFAULT_URL = "http://127.0.0.1:8000"
DEFAULT_DETECTOR = "objects"
DEFAULT_CLASSIFIER = "sentiment"

Image = str | os.PathLike[str] | bytes | Array
"""A file's path, its bytes, or RGB pixels as uint8 [H,W,3]."""
Text = str | tuple[str, str]
"""One text, or a pair."""

Item = TypeVar("Item")
Result = TypeVar("Result")


class DetectOptions(TypedDict, total=False):
    score_threshold: float | None
    iou_threshold: float | None
    top_k: int | None
    min_width: float | None
    min_height: float | None
    classes: str | Sequence[str | int] | None
    class_agnostic: bool | None


class ClassifyOptions(TypedDict, total=False):
    top_labels: int | None
    truncate: bool | None


class Client:
    """A connection to `http://host:port` or `grpc://host:port`. Threads may share one.

    A call that finds the server busy or gone is tried again for `retry_for` seconds; 0 turns that
    off. The default is 30, or 2 until the server has first answered.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        timeout: float = 600,
        api_key: str | None = None,
        retry_for: float | None = None,
    ) -> None:
        self.url = url if "://" in url else f"http://{url}"
        transport = _transport(self.url, timeout, api_key or os.environ.get(API_KEY_VARIABLE))
        self._transport = Retrying(transport, retry_for, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def detect(
        self, image: Image, *, model: str = DEFAULT_DETECTOR, **options: Unpack[DetectOptions]
    ) -> Detections:
        if isinstance(image, np.ndarray):
            if image.dtype != np.uint8 or image.shape[2:] != (3,):
                raise InvalidInput(
                    f"expected RGB pixels as uint8 [H, W, 3], got {image.dtype} {list(image.shape)}"
                )
            model, inputs = f"{model}_pixels", {t.PIXELS.name: image[None]}
        else:
            inputs = {t.IMAGE.name: cell(image if isinstance(image, bytes) else _read(image))}
        reply = self.infer(model, inputs, options, outputs=[t.DETECTIONS.name])
        return Detections.from_json(reply[t.DETECTIONS.name][0, 0])

    def detect_many(
        self,
        images: Iterable[Image],
        *,
        model: str = DEFAULT_DETECTOR,
        in_flight: int = 8,
        **options: Unpack[DetectOptions],
    ) -> Iterator[Detections | TritonpipeError]:
        """Results in order. A picture that fails gives its error in its place."""
        return each(lambda image: self.detect(image, model=model, **options), images, in_flight)

    def video(
        self,
        source: str | os.PathLike[str],
        *,
        model: str = DEFAULT_DETECTOR,
        out: str | os.PathLike[str] | None = None,
        every: int = 1,
        limit: int | None = None,
        count: str | Sequence[str | int] | None = None,
        reconnect: float = Job.reconnect,
        show: Callable[[str], None] = Job.show,
        **options: Unpack[DetectOptions],
    ) -> Generator[VideoFrame, None, None]:
        """The frames of a file or a stream in order, with their detections. See `Job`."""
        with needs_extra("video"):
            from tritonpipe.client.video.pipeline import run

        return run(self, model, options, Job(source, out, every, limit, count, reconnect, show))

    def classify(
        self, text: Text, *, model: str = DEFAULT_CLASSIFIER, **options: Unpack[ClassifyOptions]
    ) -> TextResult:
        """Labels, entities or fillers, as the pipeline's task has it."""
        parts = (text,) if isinstance(text, str) else text
        # What is not valid Unicode goes as it is, for the server to refuse by name.
        cells = (cell(part.encode(errors="surrogatepass")) for part in parts)
        inputs = {tensor.name: value for tensor, value in zip(t.TEXTS, cells, strict=False)}
        reply = self.infer(model, inputs, options, outputs=[t.RESULT.name])
        return text_result(reply[t.RESULT.name][0, 0])

    def classify_many(
        self,
        texts: Iterable[Text],
        *,
        model: str = DEFAULT_CLASSIFIER,
        in_flight: int = 32,
        **options: Unpack[ClassifyOptions],
    ) -> Iterator[TextResult | TritonpipeError]:
        """Results in order. A text that fails gives its error in its place."""
        return each(lambda text: self.classify(text, model=model, **options), texts, in_flight)

    def infer(
        self,
        model: str,
        inputs: Mapping[str, Array],
        parameters: Mapping[str, object] | None = None,
        *,
        outputs: Sequence[str] = (),
    ) -> dict[str, Array]:
        """Call any model with named arrays. With no `outputs`, all of them come back."""
        given = {k: _spell(v) for k, v in (parameters or {}).items() if v is not None}
        return self._transport.infer(model, inputs, given, outputs)

    def ready(self) -> bool:
        return self._transport.ready()

    def models(self) -> list[str]:
        """The loaded models. From the statistics, because the repository index is restricted."""
        return sorted({entry["name"] for entry in self.statistics()})

    def metadata(self, model: str) -> Json:
        """A model's inputs and outputs, as the KServe protocol describes them."""
        return self._transport.metadata(model)

    def statistics(self) -> list[Json]:
        """Triton's counters and timers, one entry for each model."""
        return self._transport.statistics()


def each(
    call: Callable[[Item], Result], items: Iterable[Item], in_flight: int
) -> Iterator[Result | TritonpipeError]:
    """Each item's outcome, in order."""
    return in_order(lambda item: outcome(lambda: call(item)), items, in_flight)


def outcome(call: Callable[[], Result]) -> Result | TritonpipeError:
    """A request's result, or the error that is its own. A server that is gone is nobody's own."""
    try:
        return call()
    except Unavailable:
        raise
    except TritonpipeError as error:
        return error


def _transport(url: str, timeout: float, api_key: str | None) -> Transport:
    # Each protocol's library takes a third of a second to import, so only one is.
    scheme, address = urlsplit(url)[:2]
    if address and scheme in ("http", "https"):
        from tritonpipe.client.http import HttpTransport

        return HttpTransport(url, timeout, api_key)
    if address and scheme == "grpc":
        from tritonpipe.client.grpc import GrpcTransport

        return GrpcTransport(address, timeout, api_key)
    raise InvalidInput(f"expected http://HOST:PORT or grpc://HOST:PORT, got {url}")


def _read(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidInput(f"can't read the file: {error.strerror}") from error


def cell(data: bytes) -> Array:
    """BYTES [1,1]: one item's file or text."""
    return np.array([[data]], dtype=object)


def _spell(value: object) -> str:
    # Strings, because older servers refuse a floating-point parameter.
    return ",".join(map(str, value)) if isinstance(value, list | tuple | set) else str(value)
