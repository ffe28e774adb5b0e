"""OpenAI's API: `POST /v1/embeddings` and `GET /v1/models`."""

from base64 import b64encode
from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException

from tritonpipe.client.transport import Json
from tritonpipe.contract import tensors as t
from tritonpipe.contract.values import Count
from tritonpipe.rest.errors import Refusal
from tritonpipe.rest.gateway import body_parameters, gateway_of, query_parameters
from tritonpipe.rest.items import Column, Items, OneOrList
from tritonpipe.rest.json_bodies import (
    encode,
    encode_list,
    encoded_reply,
    json_reply,
    parse,
    read_body,
)
from tritonpipe.rest.openapi import takes_json
from tritonpipe.tasks.task import TEXT_EMBEDDER
from tritonpipe.tasks.text_embedding import TextEmbedding

router = APIRouter(prefix="/v1", tags=["OpenAI"])

_TOKEN_IDS = (
    "input: expected texts, got token ids, which belong to another model's tokenizer; "
    "with LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False"
)


class EmbeddingRequest(BaseModel):
    """Further fields may be the pipeline's request parameters, such as `prompt_name`."""

    model_config = ConfigDict(extra="allow")

    model: str
    input: OneOrList
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: Count | None = None


def error_body(error: HTTPException) -> Json:
    status, field = error.status_code, error.field if isinstance(error, Refusal) else None
    codes = {401: "invalid_api_key", 404: "model_not_found" if field else None}
    kind = "invalid_request_error" if status < 500 else "server_error"
    details = {"message": error.detail, "type": kind, "param": field, "code": codes.get(status)}
    return {"error": details}


@router.post("/embeddings", openapi_extra=takes_json(EmbeddingRequest))
async def embeddings(request: Request) -> Response:
    """Embeds texts with a `text-embedding` pipeline."""
    gateway, body = gateway_of(request), parse(await read_body(request), EmbeddingRequest)
    if _holds_token_ids(body.input):
        raise Refusal(400, _TOKEN_IDS, "input")
    items = Items({t.TEXT: Column.of("input", body.input)})
    pipeline = await gateway.pipeline_of(TEXT_EMBEDDER, body.model)
    more = body_parameters(pipeline, {**(body.model_extra or {}), "dimensions": body.dimensions})
    results = await gateway.run(request, pipeline, items, query_parameters(request) | more)

    in_base64 = body.encoding_format == "base64"
    data = await encode_list(_entry(index, it, in_base64) for index, it in enumerate(results))
    tokens = sum(result.token_count for result in results)
    usage = encode({"prompt_tokens": tokens, "total_tokens": tokens})
    return encoded_reply(
        b'{"object":"list","data":%b,"model":%b,"usage":%b}' % (data, encode(body.model), usage)
    )


@router.get("/models")
async def models(request: Request) -> Response:
    """Lists the pipelines that are ready."""
    pipelines = await gateway_of(request).catalogue.pipelines()
    return json_reply({"object": "list", "data": [_model(it.name) for it in pipelines]})


@router.get("/models/{name}", responses={"4XX": {"description": "There is no such pipeline"}})
async def model(name: str, request: Request) -> Response:
    """Says whether one pipeline is ready."""
    await gateway_of(request).catalogue.find(name)
    return json_reply(_model(name))


def _holds_token_ids(given: object) -> bool:
    """A list of ids, or a list of such lists."""
    if not isinstance(given, list) or not given:
        return False
    ids = given[0] if isinstance(given[0], list) else given
    return bool(ids) and all(type(entry) is int for entry in ids)


def _entry(index: int, result: TextEmbedding, in_base64: bool) -> Json:
    values = result.embedding.astype("<f4", copy=False)
    vector = b64encode(values.tobytes()).decode() if in_base64 else values.tolist()
    cut = {"truncated": True} if result.truncated else {}
    return {"object": "embedding", "index": index, "embedding": vector, **cut}


def _model(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "tritonpipe"}
