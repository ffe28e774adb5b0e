"""Cohere's API: `POST /v1/rerank` and `POST /v2/rerank`."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException

from tritonpipe.client.transport import Json
from tritonpipe.contract import tensors as t
from tritonpipe.contract.values import Count, is_blank
from tritonpipe.rest.errors import Refusal
from tritonpipe.rest.gateway import body_parameters, gateway_of, query_parameters
from tritonpipe.rest.items import Column, Items
from tritonpipe.rest.json_bodies import json_reply, parse, read_body
from tritonpipe.rest.openapi import takes_json
from tritonpipe.tasks.rerank import ranked
from tritonpipe.tasks.task import RERANKER

router = APIRouter(tags=["Cohere"])

_USUAL_MAX_TOKENS = 512


class RerankRequest(BaseModel):
    """Further fields may be the pipeline's request parameters, such as `long_text`."""

    model_config = ConfigDict(extra="allow")

    model: str | None = None
    query: str
    documents: list[Any]
    top_n: Count | None = None
    max_tokens_per_doc: Count | None = None


class RerankRequestV1(RerankRequest):
    """A document may also be an object with a `text`."""

    return_documents: bool | None = None
    rank_fields: list[Any] | None = None
    max_chunks_per_doc: Count | None = None


def error_body(error: HTTPException) -> Json:
    return {"message": error.detail}


@router.post("/v1/rerank", openapi_extra=takes_json(RerankRequestV1))
async def rerank_v1(request: Request) -> Response:
    """Orders documents by their relevance to a query, with a `rerank` pipeline."""
    body = parse(await read_body(request), RerankRequestV1)
    if body.rank_fields not in (None, [], ["text"]):
        raise Refusal(400, "rank_fields: only text is ranked; put the other fields into it")
    if body.max_chunks_per_doc not in (None, 1):
        raise Refusal(400, "max_chunks_per_doc: to score whole documents, give long_text=window")
    documents = [it if isinstance(it, dict) else {"text": it} for it in body.documents]
    for index, document in enumerate(documents):
        if "text" not in document:
            raise Refusal(400, f"documents[{index}]: expected a string, or an object with a text")
    results = await _rank(request, body, [document["text"] for document in documents])
    if body.return_documents:
        for result in results:  # Cohere's documents hold only strings.
            fields = documents[result["index"]].items()
            result["document"] = {name: it for name, it in fields if isinstance(it, str)}
    return json_reply({"id": request.state.request_id, "results": results})


@router.post("/v2/rerank", openapi_extra=takes_json(RerankRequest))
async def rerank_v2(request: Request) -> Response:
    """Orders documents by their relevance to a query, with a `rerank` pipeline."""
    body = parse(await read_body(request), RerankRequest)
    results = await _rank(request, body, body.documents)
    return json_reply({"id": request.state.request_id, "results": results})


async def _rank(request: Request, body: RerankRequest, texts: list[Any]) -> list[Json]:
    # LangChain always sends a large one, which cuts nothing that such a model would read.
    if (body.max_tokens_per_doc or _USUAL_MAX_TOKENS) < _USUAL_MAX_TOKENS:
        advice = "documents are cut only at the model's own length"
        raise Refusal(400, f"max_tokens_per_doc: expected at least {_USUAL_MAX_TOKENS}; {advice}")
    if is_blank(body.query):
        raise Refusal(400, "query: is empty")
    documents = Column.of("documents", texts, may_be_empty=True)
    items = Items({t.TEXT: Column.of("query", body.query), t.TEXT_PAIR: documents})
    gateway = gateway_of(request)
    pipeline = await gateway.pipeline_of(RERANKER, body.model)
    parameters = query_parameters(request) | body_parameters(pipeline, body.model_extra or {})
    relevances = await gateway.run(request, pipeline, items, parameters)
    return [
        {"index": it.index, "relevance_score": it.score}
        | ({"truncated": True} if it.truncated else {})
        for it in ranked(texts, relevances)[: body.top_n]
    ]
