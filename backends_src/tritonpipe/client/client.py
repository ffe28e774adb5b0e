"""A typed client for tritonpipe's pipelines."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Self, TypedDict, TypeVar, Unpack

from tritonpipe.client.address import Address
from tritonpipe.client.inputs import (
    USE_OBJECTS,
    Image,
    Text,
    check_several,
    exact_array,
    image_inputs,
    may_have_lost_zeros,
    text_inputs,
)
from tritonpipe.client.ordering import in_order
from tritonpipe.client.pipelines import CLASSIFIER, DETECTOR, PipelineKind, pixels_model
from tritonpipe.client.retrying import Retrying
from tritonpipe.client.transport import Json, Transport
from tritonpipe.contract import tensors as t
from tritonpipe.contract.access import API_KEY_VARIABLE
from tritonpipe.contract.results import Detections, TextResult, text_result
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, ServerError, TritonpipeError, Unavailable, needs_extra
from tritonpipe.video.job import VideoFrame, VideoJob

DEFAULT_URL = "http://127.0.0.1:8000"
DEFAULT_DETECTOR, DEFAULT_CLASSIFIER = DETECTOR.usual, CLASSIFIER.usual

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

    A call with no `model` goes to the NAME of a `grpc://host:port/NAME`, or else to the server's
    only pipeline of the right kind. Of several, it takes `objects` or `sentiment`.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        timeout: float = 600,
        api_key: str | None = None,
        retry_for: float | None = None,
    ) -> None:
        self._address = address = Address.parse(url)
        self.url = address.url
        transport = _transport(address, timeout, api_key or os.environ.get(API_KEY_VARIABLE))
        self._transport = Retrying(transport, retry_for, timeout, address)
        self._defaults: dict[PipelineKind, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def detect(
        self, image: Image, *, model: str | None = None, **options: Unpack[DetectOptions]
    ) -> Detections:
        inputs, model = image_inputs(image), self.pipeline(DETECTOR, model)
        model = pixels_model(model) if t.PIXELS.name in inputs else model
        reply = self.infer(model, inputs, options, outputs=[t.DETECTIONS.name])
        return Detections.from_json(reply[t.DETECTIONS.name][0, 0])

    def detect_many(
        self,
        images: Iterable[Image],
        *,
        model: str | None = None,
        in_flight: int = 8,
        **options: Unpack[DetectOptions],
    ) -> Iterator[Detections | TritonpipeError]:
        """Results in order. A picture that fails gives its error in its place."""
        check_several(images, "detect")
        return each(lambda image: self.detect(image, model=model, **options), images, in_flight)

    def video(
        self,
        source: str | os.PathLike[str],
        *,
        model: str | None = None,
        out: str | os.PathLike[str] | None = None,
        every: int = 1,
        limit: int | None = None,
        count: str | Sequence[str | int] | None = None,
        reconnect: float = VideoJob.reconnect,
        show: Callable[[str], None] = VideoJob.show,
        **options: Unpack[DetectOptions],
    ) -> Generator[VideoFrame, None, None]:
        """The frames of a file or a stream in order, with their detections. See `VideoJob`."""
        with needs_extra("video"):
            from tritonpipe.video.pipeline import run

        return run(
            self, model, options, VideoJob(source, out, every, limit, count, reconnect, show)
        )

    def classify(
        self, text: Text, *, model: str | None = None, **options: Unpack[ClassifyOptions]
    ) -> TextResult:
        """Labels, entities or fillers, as the pipeline's task has it."""
        inputs = text_inputs(text)
        reply = self.infer(
            self.pipeline(CLASSIFIER, model), inputs, options, outputs=[t.RESULT.name]
        )
        return text_result(reply[t.RESULT.name][0, 0])

    def classify_many(
        self,
        texts: Iterable[Text],
        *,
        model: str | None = None,
        in_flight: int = 32,
        **options: Unpack[ClassifyOptions],
    ) -> Iterator[TextResult | TritonpipeError]:
        """Results in order. A text that fails gives its error in its place."""
        check_several(texts, "classify")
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
        exact = {name: exact_array(name, array) for name, array in inputs.items()}
        try:
            return self._transport.infer(model, exact, given, outputs)
        except InvalidInput as error:
            if any(may_have_lost_zeros(name, array) for name, array in inputs.items()):
                raise InvalidInput(f"{error} ({USE_OBJECTS})") from None
            raise

    def pipeline(self, kind: PipelineKind, model: str | None = None) -> str:
        """The name of the pipeline that a call of this kind, with this `model`, goes to."""
        if named := model or self._address.pipeline:
            return named
        if kind not in self._defaults:
            self._defaults[kind] = self._default(kind)
        return self._defaults[kind]

    def pipelines(self, kind: PipelineKind) -> list[str]:
        """The loaded pipelines of one kind."""
        return [name for name in self.models() if kind.fits(self.metadata(name))]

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

    def _default(self, kind: PipelineKind) -> str:
        usual = outcome(lambda: self.metadata(kind.usual))
        if not isinstance(usual, TritonpipeError) and kind.fits(usual):
            return kind.usual
        fitting = outcome(lambda: self.pipelines(kind))
        if isinstance(fitting, TritonpipeError):  # A gateway may let only inference through.
            return kind.usual
        if name := kind.default_among(fitting):
            return name
        if not fitting and not isinstance(usual, TritonpipeError):
            return kind.usual  # One that was edited by hand may have more inputs, and still work.
        if not fitting:
            raise ServerError(f"{self.url} has no {kind.noun} pipeline")
        raise ServerError(
            f"{self.url} has several {kind.noun} pipelines; "
            f"choose one of {', '.join(fitting)} with model="
        )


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


def _transport(address: Address, timeout: float, api_key: str | None) -> Transport:
    # Each protocol's library takes a third of a second to import, so only one is.
    if address.scheme == "grpc":
        from tritonpipe.client.grpc import GrpcTransport

        return GrpcTransport(address.host_and_port, timeout, api_key)
    from tritonpipe.client.http import HttpTransport

    return HttpTransport(address.url, timeout, api_key)


def _spell(value: object) -> str:
    # Strings, because older servers refuse a floating-point parameter.
    return ",".join(map(str, value)) if isinstance(value, list | tuple | set) else str(value)
