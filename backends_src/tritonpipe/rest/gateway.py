"""Sends a call's items to Triton, in as many requests as they need. Every protocol uses it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import aclosing, contextmanager
from functools import partial
from typing import Any

from starlette.requests import ClientDisconnect, Request
from tritonclient.utils import TRITON_RESERVED_REQUEST_PARAMS, TRITON_RESERVED_REQUEST_PARAMS_PREFIX

from tritonpipe.client.async_client import AsyncClient
from tritonpipe.client.inputs import text_inputs
from tritonpipe.client.ordering import in_order_async
from tritonpipe.client.transport import KeyRefused
from tritonpipe.contract.settings import MIB
from tritonpipe.contract.values import quoted
from tritonpipe.errors import TritonpipeError, Unavailable
from tritonpipe.rest.catalogue import Catalogue, Pipeline
from tritonpipe.rest.errors import Refusal
from tritonpipe.rest.items import Column, Items
from tritonpipe.tasks.task import PipelineKind

_LOOKUP_SECONDS = 5
_BATCHES_IN_FLIGHT = 2
_MAX_BATCH_BYTES = 8 * MIB  # Bounds the copies of a value that all items share.
_MOST_OPEN_CALLS, _MOST_OPEN_ITEMS = 1024, 16384
_MOST_FIELDS, _MAX_PARAMETER_CHARACTERS = 64, 2**16
# What stages advise at their limits on windows, crops and so on, which can't be checked ahead.
_TOO_MUCH_AT_ONCE = "send fewer"


class Gateway:
    def __init__(self, url: str, api_key: str | None) -> None:
        # No retries: the caller is told at once, and decides whether to wait.
        connect = partial(AsyncClient, url, api_key=api_key, retry_for=0)
        self._lookups = connect(timeout=_LOOKUP_SECONDS)
        # A pool of connections for each pipeline, so that a slow one can't take them all.
        self._clients: dict[str, AsyncClient] = defaultdict(connect)
        self._open_calls, self._open_items = Counter[str](), Counter[str]()
        self.catalogue = Catalogue(self._lookups)

    async def close(self) -> None:
        for client in (self._lookups, *self._clients.values()):
            await client.close()

    async def check_key(self) -> None:
        """Raises KeyRefused. Triton checks the key before it finds that this names no model."""
        try:
            await self._lookups.infer("tritonpipe.key_check", text_inputs(""))
        except TritonpipeError as error:
            if isinstance(error, KeyRefused):
                raise

    async def pipeline_of(self, kind: PipelineKind, name: str | None) -> Pipeline:
        """The named one, which must be of this kind, or else the kind's default."""
        if name is None:
            fitting = [it.name for it in await self.catalogue.pipelines() if it.kind is kind]
            if (name := kind.default_among(fitting)) is None:
                choice = ", ".join(fitting) or "none"
                raise Refusal(400, f"model: is required; {kind.noun} pipelines: {choice}", "model")
        pipeline = await self.catalogue.find(name)
        if pipeline.kind is not kind:
            advice = f"call it at /pipelines/{name}"
            raise Refusal(400, f"{name} is not {kind.a_pipeline}; {advice}", "model")
        return pipeline

    async def run(
        self, request: Request, pipeline: Pipeline, items: Items, parameters: Mapping[str, object]
    ) -> list[Any]:
        """Each item's result. A combined pipeline's is a dict of its members' results."""
        client, request_id = self._clients[pipeline.name], request.state.request_id

        async def send(batch: range) -> list[Any]:
            if batch.start and await request.is_disconnected():
                raise ClientDisconnect
            try:
                reply = await client.infer(
                    pipeline.name, items.inputs(batch), parameters, request_id=request_id
                )
            except TritonpipeError as error:
                if (half := len(batch) // 2) and _TOO_MUCH_AT_ONCE in str(error).lower():
                    return await send(batch[:half]) + await send(batch[half:])
                raise type(error)(items.in_callers_words(str(error), batch)) from None
            found = {member.name: member.results(reply) for member in pipeline.members}
            if pipeline.kind:
                return found[pipeline.name]
            return [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]

        split = items.split(pipeline.max_items, min(pipeline.max_request_bytes, _MAX_BATCH_BYTES))
        with self._admitted(pipeline.name, len(items)):
            async with aclosing(in_order_async(send, split, _BATCHES_IN_FLIGHT)) as answered:
                return [result async for batch in answered for result in batch]

    @contextmanager
    def _admitted(self, name: str, count: int) -> Iterator[None]:
        """Triton's queues do not see what waits here, so that needs a bound of its own."""
        calls, items = self._open_calls, self._open_items
        if calls[name] >= _MOST_OPEN_CALLS or items[name] + count > _MOST_OPEN_ITEMS:
            raise Unavailable(f"{name} has too many open requests; try again")
        calls[name] += 1
        items[name] += count
        try:
            yield
        finally:
            calls[name] -= 1
            items[name] -= count


def gateway_of(request: Request) -> Gateway:
    gateway: Gateway = request.state.gateway
    return gateway


def query_parameters(request: Request) -> dict[str, object]:
    """The query string as request parameters, which the stages check. A repeated one is a list."""
    given = defaultdict(list)
    for name, value in request.query_params.multi_items():
        reserved = name.startswith(TRITON_RESERVED_REQUEST_PARAMS_PREFIX)
        if reserved or name in TRITON_RESERVED_REQUEST_PARAMS:
            raise Refusal(400, f"parameter {quoted(name)} is Triton's own, and can't be set here")
        given[name].append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in given.items()}


def body_parameters(pipeline: Pipeline, fields: Mapping[str, Any]) -> dict[str, object]:
    """Those of a body's further fields that are request parameters. A near miss is refused."""
    if len(fields) > _MOST_FIELDS:
        raise Refusal(400, f"expected at most {_MOST_FIELDS} fields, got {len(fields)}")
    given = {name: value for name, value in fields.items() if value is not None}
    known = {name: given[name] for name in given.keys() & pipeline.parameters}
    for name, value in known.items():
        parts = value if isinstance(value, list) else [value]
        plain = all(isinstance(part, str | int | float) for part in parts)
        if not plain or len(text := ",".join(map(str, parts))) > _MAX_PARAMETER_CHARACTERS:
            raise Refusal(400, f"{name}: expected a short text, a number, or a list of those", name)
        Column.of(name, text)  # It refuses what is empty, or is not valid Unicode.
    for member in pipeline.members:
        member.tasks[0].read_options(dict.fromkeys(given.keys() - known.keys()))
    return known
