"""JSON in and out, at a cost that does not hold up the event loop."""

import asyncio
import json
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, TypeVar

import pydantic_core
from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import Response

from tritonpipe.client.ordering import batches
from tritonpipe.contract.results import json_values
from tritonpipe.contract.settings import MIB
from tritonpipe.contract.values import explain
from tritonpipe.rest.errors import Refusal

Body = TypeVar("Body", bound=BaseModel)

MAX_JSON_BYTES = 16 * MIB
# Texts are cheap to parse, but every number or bracket becomes a Python object.
_MAX_BYTES_OUTSIDE_TEXTS, _MOST_TEXTS = 2 * MIB, 100_000
_ITEMS_PER_TURN = 32


async def read_body(request: Request, limit: int | None = MAX_JSON_BYTES) -> bytes:
    """`limit` is for a body that will be parsed. The guard has a higher one for all bodies."""
    _check_size(int(request.headers.get("content-length", 0)), limit)
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        _check_size(size := size + len(chunk), limit)
    return b"".join(chunks)


def parse(data: bytes, form: type[Body]) -> Body:
    _check_size(len(data), MAX_JSON_BYTES)
    if len(data) > _MAX_BYTES_OUTSIDE_TEXTS:
        unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
        outside = unescaped.split(b'"', 2 * _MOST_TEXTS)[::2]
        if sum(map(len, outside)) > _MAX_BYTES_OUTSIDE_TEXTS:
            raise Refusal(413, "the JSON holds too many values; expected texts")
    try:
        value = json.loads(data, parse_constant=_refuse_constant)
        if not isinstance(value, dict):
            raise Refusal(400, "expected a JSON object")
        return validated(value, form)
    except RecursionError:
        raise Refusal(400, "the JSON is nested too deeply") from None
    except ValueError as error:
        raise Refusal(400, f"the body is not valid JSON: {error}") from None


def validated(fields: Mapping[str, Any], form: type[Body]) -> Body:
    try:
        return form.model_validate(fields, strict=True)
    except ValidationError as error:
        problem = error.errors()[0]
    name = str(problem["loc"][0]) if problem["loc"] else "the body"
    raise Refusal(400, f"{name}: {explain(problem)}", name)


def _check_size(size: int, limit: int | None) -> None:
    if limit and size > limit:
        raise Refusal(413, f"the body is over the limit of {limit} bytes for JSON and texts")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def json_reply(value: Any) -> Response:
    return encoded_reply(encode(json_values(value)))


def encoded_reply(data: bytes) -> Response:
    return Response(data, media_type="application/json")


def encode(value: Any) -> bytes:
    """Takes only JSON's own types, as `json_values` gives them."""
    # This writes floats ten times as fast as the json module does.
    return pydantic_core.to_json(value, inf_nan_mode="null")


async def encode_list(items: Iterable[Any]) -> bytes:
    """`encode` for a long list. Other requests get a turn after every few items."""
    parts: list[bytes] = []
    for some in batches(items, _ITEMS_PER_TURN):
        if parts:
            await asyncio.sleep(0)
        parts.append(encode(some)[1:-1])
    return b"[%b]" % b",".join(parts)
