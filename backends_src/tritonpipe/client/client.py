"""A typed client for tritonpipe's pipelines."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self, TypeVar, Unpack, overload

import numpy as np

from tritonpipe.client.address import Address
from tritonpipe.client.core import ITEMS_IN_FLIGHT, ONE_ITEM_METHODS, ClientCore, RunPlan, succeeded
from tritonpipe.client.inputs import Image, Text, check_several, is_several, pairs_to_rank
from tritonpipe.client.options import (
    AnswerOptions,
    ClassifyOptions,
    DetectOptions,
    EmbedOptions,
    LengthOptions,
)
from tritonpipe.client.ordering import batches, in_order
from tritonpipe.client.results import ServedPipeline
from tritonpipe.client.transport import Json, Transport
from tritonpipe.client.waiting import Blocking, finish
from tritonpipe.contract.access import API_KEY_VARIABLE
from tritonpipe.contract.results import Detections, Result, TextResult
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import TritonpipeError, Unavailable, needs_extra
from tritonpipe.tasks.image_classification import ImageLabels
from tritonpipe.tasks.image_embedding import Embedding
from tritonpipe.tasks.question_answering import Answers
from tritonpipe.tasks.rerank import RankedDocument, ranked
from tritonpipe.tasks.task import (
    ANSWERER,
    CLASSIFIER,
    DETECTOR,
    IMAGE_CLASSIFIER,
    IMAGE_EMBEDDER,
    RERANKER,
    TEXT_EMBEDDER,
    PipelineKind,
    Task,
)
from tritonpipe.tasks.text_embedding import TextEmbedding
from tritonpipe.video.job import Coordinates, VideoFrame, VideoJob

DEFAULT_URL = "http://127.0.0.1:8000"
DEFAULT_DETECTOR, DEFAULT_CLASSIFIER = DETECTOR.usual, CLASSIFIER.usual

Item = TypeVar("Item")
Value = TypeVar("Value")


class Client:
    """A connection to `http://host:port` or `grpc://host:port`. Threads may share one.

    A call that finds the server busy or gone is tried again for `retry_for` seconds; 0 turns that
    off. The default is 30, or 2 until the server has first answered.

    A call with no `model` goes to the NAME of a `grpc://host:port/NAME`, or else to the server's
    only pipeline of the right kind. Of several, it takes the one with the usual name, such as
    `objects` for `detect` and `sentiment` for `classify`.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        timeout: float = 600,
        api_key: str | None = None,
        retry_for: float | None = None,
    ) -> None:
        address = Address.parse(url)
        self.url = address.url
        transport = _transport(address, timeout, api_key or os.environ.get(API_KEY_VARIABLE))
        self._core = ClientCore(address, transport, Blocking(), timeout, retry_for)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        finish(self._core.transport.close())

    def run(
        self,
        model: str,
        items: Iterable[Image | Text],
        *,
        batch_size: int | None = None,
        in_flight: int | None = None,
        pipeline_kind: PipelineKind | None = None,
        **parameters: object,
    ) -> Iterator[Result | TritonpipeError]:
        """The results of any task's pipeline, in order. An item that fails gives its error.

        `batch_size` items go in one request, and `in_flight` requests are at the server at once.
        By default a list is batched, and an iterator's items are sent one by one as they come.
        `pipeline_kind` chooses among the results of a combined pipeline.
        """
        check_several(items, ONE_ITEM_METHODS)
        plan = finish(self._core.plan(model, items, batch_size, in_flight, pipeline_kind))
        return self._follow(plan, items, parameters)

    def _follow(
        self, plan: RunPlan, items: Iterable[Image | Text], parameters: Mapping[str, object]
    ) -> Iterator[Any]:
        def send(batch: list[Image | Text]) -> list[Any]:
            return finish(self._core.batch(plan.kind, batch, plan.model, parameters))

        answered = in_order(send, batches(items, plan.batch_size), plan.in_flight)
        return (result for batch in answered for result in batch)

    def detect(
        self, image: Image, *, model: str | None = None, **options: Unpack[DetectOptions]
    ) -> Detections:
        found: Detections = finish(self._core.one(DETECTOR, image, model, options))
        return found

    def detect_many(
        self,
        images: Iterable[Image],
        *,
        model: str | None = None,
        in_flight: int = ITEMS_IN_FLIGHT[DETECTOR],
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
        track: bool = False,
        lines: Coordinates | None = None,
        zones: Coordinates | None = None,
        mot: str | os.PathLike[str] | None = None,
        **options: Unpack[DetectOptions],
    ) -> Generator[VideoFrame, None, None]:
        """The frames of a file or a stream in order, with their detections. See `VideoJob`."""
        with needs_extra("video"):
            from tritonpipe.video.pipeline import run

        job = VideoJob(source, out, every, limit, count, reconnect, show, track, lines, zones, mot)
        return run(self, model, options, job)

    def classify(
        self, text: Text, *, model: str | None = None, **options: Unpack[ClassifyOptions]
    ) -> TextResult:
        """Of the type that the pipeline's task has, such as `Classification`."""
        result: TextResult = finish(self._core.one(CLASSIFIER, text, model, options))
        return result

    def classify_many(
        self,
        texts: Iterable[Text],
        *,
        model: str | None = None,
        in_flight: int = ITEMS_IN_FLIGHT[CLASSIFIER],
        **options: Unpack[ClassifyOptions],
    ) -> Iterator[TextResult | TritonpipeError]:
        """Results in order. A text that fails gives its error in its place."""
        check_several(texts, "classify")
        return each(lambda text: self.classify(text, model=model, **options), texts, in_flight)

    @overload
    def embed(  # type: ignore[overload-overlap]
        self, text: str, *, model: str | None = None, **options: Unpack[EmbedOptions]
    ) -> TextEmbedding: ...

    @overload
    def embed(
        self, text: Iterable[str], *, model: str | None = None, **options: Unpack[EmbedOptions]
    ) -> Array: ...

    def embed(
        self, text: Iterable[str], *, model: str | None = None, **options: Unpack[EmbedOptions]
    ) -> TextEmbedding | Array:
        """One text's vector. Several texts give a matrix, with a row for each."""
        if not is_several(text):
            embedding: TextEmbedding = finish(self._core.one(TEXT_EMBEDDER, text, model, options))
            return embedding
        outcomes = enumerate(self.embed_many(list(text), model=model, **options))
        return np.array([succeeded(it, f"text {at}").embedding for at, it in outcomes], np.float32)

    def embed_many(
        self,
        texts: Iterable[str],
        *,
        model: str | None = None,
        batch_size: int | None = None,
        in_flight: int | None = None,
        **options: Unpack[EmbedOptions],
    ) -> Iterator[TextEmbedding | TritonpipeError]:
        """Results in order, batched as by `run`. A text that fails gives its error in its place."""
        check_several(texts, "embed")
        plan = finish(self._core.plan(model, texts, batch_size, in_flight, TEXT_EMBEDDER))
        return self._follow(plan, texts, options)

    def rerank(
        self,
        query: str,
        documents: Iterable[str],
        *,
        model: str | None = None,
        top_n: int | None = None,
        **options: Unpack[LengthOptions],
    ) -> list[RankedDocument]:
        """The documents, or the `top_n` best of them, from the most relevant to the least."""
        pairs = pairs_to_rank(query, documents, top_n)
        plan = finish(self._core.plan(model, pairs, kind=RERANKER))
        outcomes = enumerate(self._follow(plan, pairs, options))
        relevances = [succeeded(it, f"document {at}") for at, it in outcomes]
        return ranked([document for _, document in pairs], relevances)[:top_n]

    def answer(
        self,
        question: str,
        context: str,
        *,
        model: str | None = None,
        **options: Unpack[AnswerOptions],
    ) -> Answers:
        """The parts of `context` that answer the question, best first."""
        answers: Answers = finish(self._core.one(ANSWERER, (question, context), model, options))
        return answers

    def classify_image(
        self, image: Image, *, model: str | None = None, top_labels: int | None = None
    ) -> ImageLabels:
        options = {"top_labels": top_labels}
        labels: ImageLabels = finish(self._core.one(IMAGE_CLASSIFIER, image, model, options))
        return labels

    def classify_image_many(
        self,
        images: Iterable[Image],
        *,
        model: str | None = None,
        in_flight: int = ITEMS_IN_FLIGHT[IMAGE_CLASSIFIER],
        top_labels: int | None = None,
    ) -> Iterator[ImageLabels | TritonpipeError]:
        """Results in order. A picture that fails gives its error in its place."""
        check_several(images, "classify_image")
        classify = partial(self.classify_image, model=model, top_labels=top_labels)
        return each(classify, images, in_flight)

    def embed_image(self, image: Image, *, model: str | None = None) -> Embedding:
        embedding: Embedding = finish(self._core.one(IMAGE_EMBEDDER, image, model, {}))
        return embedding

    def embed_image_many(
        self,
        images: Iterable[Image],
        *,
        model: str | None = None,
        in_flight: int = ITEMS_IN_FLIGHT[IMAGE_EMBEDDER],
    ) -> Iterator[Embedding | TritonpipeError]:
        """Results in order. A picture that fails gives its error in its place."""
        check_several(images, "embed_image")
        return each(partial(self.embed_image, model=model), images, in_flight)

    def infer(
        self,
        model: str,
        inputs: Mapping[str, Array],
        parameters: Mapping[str, object] | None = None,
        *,
        outputs: Sequence[str] = (),
        request_id: str = "",
    ) -> dict[str, Array]:
        """Call any model with named arrays. With no `outputs`, all of them come back.

        The server's log names the request by its `request_id`.
        """
        return finish(self._core.infer(model, inputs, parameters, outputs, request_id))

    def pipeline(self, kind: PipelineKind, model: str | None = None) -> str:
        """The name of the pipeline that a call of this kind, with this `model`, goes to."""
        return finish(self._core.pipeline(kind, model))

    def pipelines(self, kind: PipelineKind) -> list[str]:
        """The loaded pipelines of one kind."""
        return finish(self._core.pipelines(kind))

    def ready(self) -> bool:
        return finish(self._core.transport.ready())

    def models(self) -> list[str]:
        """The loaded models."""
        return finish(self._core.models())

    def metadata(self, model: str) -> Json:
        """A model's inputs and outputs, as the KServe protocol describes them."""
        return finish(self._core.transport.metadata(model))

    def config(self, model: str) -> Json:
        """A model's `config.pbtxt`, as Triton has loaded it."""
        return finish(self._core.transport.config(model))

    def statistics(self) -> list[Json]:
        """Triton's counters and timers, one entry for each model."""
        return finish(self._core.transport.statistics())


def each(
    call: Callable[[Item], Value], items: Iterable[Item], in_flight: int
) -> Iterator[Value | TritonpipeError]:
    """Each item's outcome, in order."""
    return in_order(lambda item: outcome(lambda: call(item)), items, in_flight)


def outcome(call: Callable[[], Value]) -> Value | TritonpipeError:
    """A request's result, or the error that is its own. A server that is gone is nobody's own."""
    try:
        return call()
    except Unavailable:
        raise
    except TritonpipeError as error:
        return error


def served_task(client: Client, model: str) -> type[Task] | None:
    """The task that a served pipeline states, if its config can be read."""
    config = outcome(lambda: client.config(model))  # A gateway may not pass this route.
    return None if isinstance(config, TritonpipeError) else ServedPipeline.from_config(config).task


def _transport(address: Address, timeout: float, api_key: str | None) -> Transport:
    # Each protocol's library takes a third of a second to import, so only one is.
    if address.scheme == "grpc":
        from tritonpipe.client.grpc import GrpcTransport

        return GrpcTransport(address.host_and_port, timeout, api_key)
    from tritonpipe.client.http import HttpTransport

    return HttpTransport(address.url, timeout, api_key)
