"""`POST /pipelines/NAME`: a file, a form or JSON in, and the result's plain JSON out."""

import base64
import re
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException

from tritonpipe.client.transport import Json
from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import json_values
from tritonpipe.contract.values import is_blank, unknown
from tritonpipe.rest.catalogue import Pipeline
from tritonpipe.rest.errors import Refusal
from tritonpipe.rest.gateway import body_parameters, gateway_of, query_parameters
from tritonpipe.rest.items import MOST_ITEMS, Column, Items, OneOrList
from tritonpipe.rest.json_bodies import (
    MAX_JSON_BYTES,
    encode_list,
    encoded_reply,
    json_reply,
    parse,
    read_body,
    validated,
)
from tritonpipe.textfile import stream_codec

router = APIRouter()

# curl calls any body a form unless told otherwise, so the first bytes say more than its type does.
_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s{0,999}(\{|\[\s{0,999}["{])')
# `fetch` calls JSON plain text unless told otherwise, but "{laughs} Fine." is a text.
_JSON_START_IN_TEXT = re.compile(rb'(\xef\xbb\xbf)?\s{0,999}[{[][\s{]{0,999}["}]')
_FORM_START = re.compile(rb"(file|text|text_pair)=")


class Fields(BaseModel):
    """Further fields are request parameters."""

    model_config = ConfigDict(extra="allow")

    file: OneOrList = None
    text: OneOrList = None
    text_pair: OneOrList = None


def error_body(error: HTTPException) -> Json:
    return {"error": error.detail}


@router.post("/pipelines/{name}", include_in_schema=False)
async def call(name: str, request: Request) -> Response:
    gateway, parameters = gateway_of(request), query_parameters(request)
    if misplaced := parameters.keys() & Fields.model_fields:
        raise Refusal(400, f"{min(misplaced)} goes in the body, not in the query string")
    pipeline = await gateway.catalogue.find(name)
    options = pipeline.parameters
    if strange := parameters.keys() - options:
        takes = f"{name} takes {', '.join(options) or 'none'}"
        raise Refusal(400, f"{unknown('parameter', min(strange), options)} ({takes})")
    fields = await _read_fields(request, pipeline)
    known, more = [*Fields.model_fields, *options], fields.model_extra or {}
    if strange := more.keys() - known:
        raise Refusal(400, f"{unknown('field', min(strange), known)} ({_usage(pipeline)})")
    parameters |= body_parameters(pipeline, more)
    items = _items(fields, pipeline)
    results = await gateway.run(request, pipeline, items, parameters)
    if items.listed:
        return encoded_reply(await encode_list(map(json_values, results)))
    return json_reply(results[0])


async def _read_fields(request: Request, pipeline: Pipeline) -> Fields:
    """`file` comes as bytes, whichever way it was sent."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == "multipart/form-data":
        return await _read_form(request)
    pictures = pipeline.takes(t.IMAGE)
    if not (body := await read_body(request, None if pictures else MAX_JSON_BYTES)):
        raise Refusal(400, f"the body is empty; {_usage(pipeline)}")
    json_start = _JSON_START_IN_TEXT if media_type == "text/plain" else _JSON_START
    if json_start.match(body) or (media_type == "application/json" and not pictures):
        fields = parse(body, Fields)
        fields.file = _each(fields.file, _from_base64)
        return fields
    if media_type == "application/x-www-form-urlencoded" and _FORM_START.match(body):
        raise Refusal(400, f"a form must be multipart, as from curl -F; {_usage(pipeline)}")
    return Fields(file=body)


async def _read_form(request: Request) -> Fields:
    given: dict[str, list[str | bytes]] = {}
    limits = {"max_files": MOST_ITEMS, "max_fields": MOST_ITEMS, "max_part_size": MAX_JSON_BYTES}
    async with request.form(**limits) as form:
        for name, part in form.multi_items():
            if name == "file" and not isinstance(part, UploadFile):
                advice = "as from curl -F file=@photo.jpg; no URL or path is opened"
                raise Refusal(400, f"file: expected an upload, {advice}")
            value = await part.read() if isinstance(part, UploadFile) else part
            given.setdefault(name, []).append(value)
    return validated({name: it if len(it) > 1 else it[0] for name, it in given.items()}, Fields)


def _items(fields: Fields, pipeline: Pipeline) -> Items:
    given = {name: it for name, it in fields if name in Fields.model_fields and it is not None}
    inputs = {"file": t.IMAGE} if pipeline.takes(t.IMAGE) else {}
    if pipeline.takes(t.TEXT):
        in_file = not inputs and "file" in given and "text" not in given
        inputs["file" if in_file else "text"] = t.TEXT
        if pipeline.pair or "text_pair" in given:
            inputs["text_pair"] = t.TEXT_PAIR
    if given.keys() != inputs.keys():
        raise Refusal(400, f"{_usage(pipeline)}; got {' and '.join(given) or 'no field'}")
    columns = {}
    for name, tensor in inputs.items():
        value = given[name] if tensor == t.IMAGE else _each(given[name], _as_text)
        optional = tensor == t.TEXT_PAIR and not pipeline.pair
        columns[tensor] = Column.of(name, value, may_be_empty=optional)
    return Items(columns)


def _usage(pipeline: Pipeline) -> str:
    needs = ["a picture as file"] if pipeline.takes(t.IMAGE) else []
    if pipeline.pair:
        needs += [f"the {pipeline.pair[0]} as text", f"the {pipeline.pair[1]} as text_pair"]
    elif pipeline.takes(t.TEXT):
        needs.append("a text as text")
    return f"{pipeline.name} takes {' and '.join(needs)}"


def _each(given: Any, convert: Callable[[object], object]) -> Any:
    """Lists that are too long, and values of the wrong type, are left for `Column` to refuse."""
    if isinstance(given, list) and len(given) <= MOST_ITEMS:
        return list(map(convert, given))
    return convert(given)


def _from_base64(value: object) -> object:
    try:
        return base64.b64decode(value, validate=True) if isinstance(value, str) else value
    except ValueError:
        raise Refusal(400, "file: expected a file in base64; no URL or path is opened") from None


def _as_text(value: object) -> object:
    """An upload is decoded, and a text of only space counts as empty."""
    if isinstance(value, bytes):
        try:
            value = value.decode(stream_codec(value)[0])
        except UnicodeDecodeError as error:
            raise Refusal(400, f"expected a text in UTF-8; byte {error.start} is not") from None
    return "" if isinstance(value, str) and is_blank(value) else value
