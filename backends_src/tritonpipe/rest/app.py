"""The application: the three protocols behind one guard, with `/health` and `/openapi.json`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from tritonpipe.client.transport import Json, KeyRefused
from tritonpipe.errors import TritonpipeError
from tritonpipe.rest import RestOptions, cohere, openai, openapi, plain
from tritonpipe.rest.errors import Refusal
from tritonpipe.rest.gateway import Gateway, gateway_of
from tritonpipe.rest.guard import REQUEST_ID_HEADER, Guard
from tritonpipe.rest.json_bodies import json_reply

router = APIRouter()


def application(url: str, options: RestOptions) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[Json]:
        gateway = Gateway(url, options.api_key)
        try:
            yield {"gateway": gateway, "keyed": bool(options.api_key)}
        finally:
            await gateway.close()

    app = FastAPI(
        title="tritonpipe",
        version=version("tritonpipe"),
        openapi_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        exception_handlers={HTTPException: _leave_to_guard},
    )
    for routes in (plain.router, openai.router, cohere.router, router):
        app.include_router(routes)
    app.add_middleware(Guard, options=options, error_body=_error_body)
    if options.cors_origins:  # Outside the guard, since a browser's preflight carries no key.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=[origin.rstrip("/") for origin in options.cors_origins],
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=[REQUEST_ID_HEADER, "Retry-After"],
        )
    return app


@router.head("/health", include_in_schema=False)
@router.get("/health", openapi_extra={"security": []})
async def health(request: Request) -> Response:
    """200 with the pipelines that are ready. 503 if none is, or Triton is down or refuses us."""
    gateway = gateway_of(request)
    try:
        pipelines = await gateway.catalogue.pipelines()
        await gateway.check_key()
    except KeyRefused:
        raise Refusal(503, "Triton refuses the API key of `tritonpipe rest`") from None
    except TritonpipeError as error:
        raise Refusal(503, str(error)) from None
    if not pipelines:
        raise Refusal(503, "no pipeline is ready")
    return json_reply({"status": "ok", "pipelines": [pipeline.name for pipeline in pipelines]})


@router.get("/openapi.json", include_in_schema=False)
async def openapi_json(request: Request) -> Response:
    pipelines = await gateway_of(request).catalogue.pipelines()
    found = await asyncio.to_thread(openapi.document, request.app, pipelines, request.state.keyed)
    return json_reply(found)


async def _leave_to_guard(request: Request, error: Exception) -> Response:
    if type(error) is HTTPException and error.status_code in (404, 405):
        problem = f"there is no route {request.method} {request.url.path[:200]}"
        raise HTTPException(error.status_code, f"{problem}; see /openapi.json", error.headers)
    raise error


def _error_body(path: str, error: HTTPException) -> Json:
    if path.startswith(("/v1/rerank", "/v2/")):
        return cohere.error_body(error)
    return openai.error_body(error) if path.startswith("/v1/") else plain.error_body(error)
