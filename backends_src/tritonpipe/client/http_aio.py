"""KServe v2 over HTTP for `AsyncClient`, through tritonclient's aio client."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import aiohttp
from tritonclient.http import aio
from tritonclient.utils import InferenceServerException

from tritonpipe.client.http import MOST_CONNECTIONS, arrays, not_kserve, refusal
from tritonpipe.client.transport import (
    CONNECT_SECONDS,
    Json,
    Unreachable,
    key_header,
    microseconds,
    tensors,
)
from tritonpipe.contract.access import API_KEY_HEADER
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import ServerError, gist


class AioHttpTransport:
    def __init__(self, url: str, timeout: float, api_key: str | None) -> None:
        self._key = key_header(API_KEY_HEADER, api_key)
        self._url, self._timeout = url.rstrip("/"), timeout
        self._client: Any = None
        self._answered = False

    async def infer(
        self,
        model: str,
        inputs: Mapping[str, Array],
        parameters: Mapping[str, str],
        outputs: Sequence[str],
        request_id: str = "",
    ) -> dict[str, Array]:
        wanted = [aio.InferRequestedOutput(name) for name in outputs] or None
        given = tensors(aio, inputs)
        return arrays(
            await self._call(
                "infer",
                model,
                given,
                outputs=wanted,
                request_id=request_id,
                timeout=microseconds(self._timeout),
                parameters=dict(parameters),
            )
        )

    async def ready(self) -> bool:
        try:
            return bool(await self._call("is_server_ready"))
        except ServerError:
            return False

    async def metadata(self, model: str) -> Json:
        return dict(await self._call("get_model_metadata", model))

    async def config(self, model: str) -> Json:
        return dict(await self._call("get_model_config", model))

    async def statistics(self) -> list[Json]:
        return list((await self._call("get_inference_statistics"))["model_stats"])

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()

    async def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        with self._our_errors():
            if self._client is None:  # Only now, because it binds to the running event loop.
                scheme, _, address = self._url.partition("://")
                self._client = aio.InferenceServerClient(
                    address,
                    conn_limit=MOST_CONNECTIONS,
                    conn_timeout=self._timeout,
                    ssl=scheme == "https",
                )
            client = self._client
            if not self._answered:
                # tritonclient has no timeout for connecting alone, so a quick call stands in.
                await asyncio.wait_for(client.is_server_live(), CONNECT_SECONDS)
                self._answered = True
            # tritonclient adds to the headers that it is given.
            return await getattr(client, method)(*arguments, headers=dict(self._key), **options)

    @contextmanager
    def _our_errors(self) -> Iterator[None]:
        try:
            yield
        except InferenceServerException as error:
            status = int(error.status() or 500)
            # Without an `error` in JSON, as from a proxy, tritonclient quotes the whole body.
            plain = error.debug_details() is None
            message = str(error.message()) if plain else f"{self._url} answered {status}"
            raise refusal(self._url, status, message, key_sent=bool(self._key)) from None
        except (aiohttp.ClientError, OSError) as error:
            self._answered = False
            said = "timed out" if isinstance(error, TimeoutError) else gist(error)
            if isinstance(error, aiohttp.ClientResponseError):
                said = "it does not speak HTTP"
            raise Unreachable(f"no answer from {self._url}: {said}") from error
        except ValueError:
            raise not_kserve(self._url) from None
