"""The client for asyncio programs."""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import partial
from typing import Any, Self, Unpack, overload

import numpy as np

from tritonpipe.client.address import Address
from tritonpipe.client.client import DEFAULT_URL, Client
from tritonpipe.client.core import (
    ITEMS_IN_FLIGHT,
    ONE_ITEM_METHODS,
    ClientCore,
    RunPlan,
    own_error,
    succeeded,
)
from tritonpipe.client.inputs import Image, Text, check_several, is_several, pairs_to_rank
from tritonpipe.client.options import (
    AnswerOptions,
    ClassifyOptions,
    DetectOptions,
    EmbedOptions,
    LengthOptions,
)
from tritonpipe.client.ordering import AnyIterable, batches_async, in_order_async
from tritonpipe.client.transport import Json, Transport
from tritonpipe.client.waiting import OnEventLoop
from tritonpipe.contract.access import API_KEY_VARIABLE
from tritonpipe.contract.results import Detections, Result, TextResult
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import TritonpipeError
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
)
from tritonpipe.tasks.text_embedding import TextEmbedding
from tritonpipe.video.job import Coordinates, VideoFrame, VideoJob


class AsyncClient:
    """`Client`'s methods, to await, or to read with `async for`. Use it on one event loop.

    Where `Client` takes an iterable of items, this takes an async iterable too.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        timeout: float = 600,
        api_key: str | None = None,
        retry_for: float | None = None,
    ) -> None:
        address, api_key = Address.parse(url), api_key or os.environ.get(API_KEY_VARIABLE)
        self.url = address.url
        transport = _transport(address, timeout, api_key)
        self._core = ClientCore(address, transport, OnEventLoop(), timeout, retry_for)
        self._blocking = partial(Client, url, timeout=timeout, api_key=api_key, retry_for=retry_for)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._core.transport.close()

    def run(
        self,
        model: str,
        items: AnyIterable[Image | Text],
        *,
        batch_size: int | None = None,
        in_flight: int | None = None,
        pipeline_kind: PipelineKind | None = None,
        **parameters: object,
    ) -> AsyncGenerator[Result | TritonpipeError, None]:
        check_several(items, ONE_ITEM_METHODS)
        plan = partial(self._core.plan, model, items, batch_size, in_flight, pipeline_kind)
        return self._follow(plan, items, parameters)

    async def _follow(
        self,
        make_plan: Callable[[], Awaitable[RunPlan]],
        items: AnyIterable[Image | Text],
        parameters: Mapping[str, object],
    ) -> AsyncGenerator[Any, None]:
        plan = await make_plan()
        work = partial(self._core.batch, plan.kind, model=plan.model, parameters=parameters)
        batches = in_order_async(work, batches_async(items, plan.batch_size), plan.in_flight)
        async with aclosing(batches):
            async for batch in batches:
                for result in batch:
                    yield result

    async def detect(
        self, image: Image, *, model: str | None = None, **options: Unpack[DetectOptions]
    ) -> Detections:
        found: Detections = await self._core.one(DETECTOR, image, model, options)
        return found

    def detect_many(
        self,
        images: AnyIterable[Image],
        *,
        model: str | None = None,
        in_flight: int = ITEMS_IN_FLIGHT[DETECTOR],
        **options: Unpack[DetectOptions],
    ) -> AsyncGenerator[Detections | TritonpipeError, None]:
        check_several(images, "detect")
        return in_order_async(
            lambda image: own_error(self.detect(image, model=model, **options)), images, in_flight
        )

    async def video(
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
    ) -> AsyncGenerator[VideoFrame, None]:
        """Decoding and encoding block, so `Client.video` does the work on other threads."""
        job = VideoJob(source, out, every, limit, count, reconnect, show, track, lines, zones, mot)
        # One thread, so that closing the frames waits for the one that is being read.
        with self._blocking() as client, ThreadPoolExecutor(1) as thread:
            in_thread = partial(asyncio.get_running_loop().run_in_executor, thread)
            frames = client.video(**vars(job), model=model, **options)
            try:
                while frame := await in_thread(partial(next, frames, None)):
                    yield frame
            finally:
                await in_thread(frames.close)

    async def classify(
        self, text: Text, *, model: str | None = None, **options: Unpack[ClassifyOptions]
    ) -> TextResult:
        result: TextResult = await self._core.one(CLASSIFIER, text, model, options)
        return result

    def classify_many(
        self,
        texts: AnyIterable[Text],
        *,
        model: str | None = None,
        in_flight: int = ITEMS_IN_FLIGHT[CLASSIFIER],
        **options: Unpack[ClassifyOptions],
    ) -> AsyncGenerator[TextResult | TritonpipeError, None]:
        check_several(texts, "classify")
        return in_order_async(
            lambda text: own_error(self.classify(text, model=model, **options)), texts, in_flight
        )

    @overload
    async def embed(  # type: ignore[overload-overlap]
        self, text: str, *, model: str | None = None, **options: Unpack[EmbedOptions]
    ) -> TextEmbedding: ...

    @overload
    async def embed(
        self, text: Iterable[str], *, model: str | None = None, **options: Unpack[EmbedOptions]
    ) -> Array: ...

    async def embed(
        self, text: Iterable[str], *, model: str | None = None, **options: Unpack[EmbedOptions]
    ) -> TextEmbedding | Array:
        if not is_several(text):
            embedding: TextEmbedding = await self._core.one(TEXT_EMBEDDER, text, model, options)
            return embedding
        results = await _all_results(self.embed_many(list(text), model=model, **options), "text")
        return np.array([result.embedding for result in results], np.float32)

    def embed_many(
        self,
        texts: AnyIterable[str],
        *,
        model: str | None = None,
        batch_size: int | None = None,
        in_flight: int | None = None,
        **options: Unpack[EmbedOptions],
    ) -> AsyncGenerator[TextEmbedding | TritonpipeError, None]:
        check_several(texts, "embed")
        plan = partial(self._core.plan, model, texts, batch_size, in_flight, TEXT_EMBEDDER)
        return self._follow(plan, texts, options)

    async def rerank(
        self,
        query: str,
        documents: Iterable[str],
        *,
        model: str | None = None,
        top_n: int | None = None,
        **options: Unpack[LengthOptions],
    ) -> list[RankedDocument]:
        pairs = pairs_to_rank(query, documents, top_n)
        plan = partial(self._core.plan, model, pairs, kind=RERANKER)
        relevances = await _all_results(self._follow(plan, pairs, options), "document")
        return ranked([document for _, document in pairs], relevances)[:top_n]

    async def answer(
        self,
        question: str,
        context: str,
        *,
        model: str | None = None,
        **options: Unpack[AnswerOptions],
    ) -> Answers:
        answers: Answers = await self._core.one(ANSWERER, (question, context), model, options)
        return answers

    async def classify_image(
        self, image: Image, *, model: str | None = None, top_labels: int | None = None
    ) -> ImageLabels:
        options = {"top_labels": top_labels}
        labels: ImageLabels = await self._core.one(IMAGE_CLASSIFIER, image, model, options)
        return labels

    def classify_image_many(
        self,
        images: AnyIterable[Image],
        *,
        model: str | None = None,
        in_flight: int = ITEMS_IN_FLIGHT[IMAGE_CLASSIFIER],
        top_labels: int | None = None,
    ) -> AsyncGenerator[ImageLabels | TritonpipeError, None]:
        check_several(images, "classify_image")
        classify = partial(self.classify_image, model=model, top_labels=top_labels)
        return in_order_async(lambda image: own_error(classify(image)), images, in_flight)

    async def embed_image(self, image: Image, *, model: str | None = None) -> Embedding:
        embedding: Embedding = await self._core.one(IMAGE_EMBEDDER, image, model, {})
        return embedding

    def embed_image_many(
        self,
        images: AnyIterable[Image],
        *,
        model: str | None = None,
        in_flight: int = ITEMS_IN_FLIGHT[IMAGE_EMBEDDER],
    ) -> AsyncGenerator[Embedding | TritonpipeError, None]:
        check_several(images, "embed_image")
        embed = partial(self.embed_image, model=model)
        return in_order_async(lambda image: own_error(embed(image)), images, in_flight)

    async def infer(
        self,
        model: str,
        inputs: Mapping[str, Array],
        parameters: Mapping[str, object] | None = None,
        *,
        outputs: Sequence[str] = (),
        request_id: str = "",
    ) -> dict[str, Array]:
        return await self._core.infer(model, inputs, parameters, outputs, request_id)

    async def pipeline(self, kind: PipelineKind, model: str | None = None) -> str:
        return await self._core.pipeline(kind, model)

    async def pipelines(self, kind: PipelineKind) -> list[str]:
        return await self._core.pipelines(kind)

    async def ready(self) -> bool:
        return await self._core.transport.ready()

    async def models(self) -> list[str]:
        return await self._core.models()

    async def metadata(self, model: str) -> Json:
        return await self._core.transport.metadata(model)

    async def config(self, model: str) -> Json:
        return await self._core.transport.config(model)

    async def statistics(self) -> list[Json]:
        return await self._core.transport.statistics()


async def _all_results(outcomes: AsyncGenerator[Any, None], noun: str) -> list[Any]:
    """The first error is raised, and the requests that are still on their way are cancelled."""
    results: list[Any] = []
    async with aclosing(outcomes):
        async for outcome in outcomes:
            results.append(succeeded(outcome, f"{noun} {len(results)}"))
    return results


def _transport(address: Address, timeout: float, api_key: str | None) -> Transport:
    if address.scheme == "grpc":
        from tritonpipe.client.grpc import GrpcTransport

        return GrpcTransport(address.host_and_port, timeout, api_key, on_event_loop=True)
    from tritonpipe.client.http_aio import AioHttpTransport

    return AioHttpTransport(address.url, timeout, api_key)
