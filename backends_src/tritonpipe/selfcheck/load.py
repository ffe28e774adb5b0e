"""A light load generator, for pipelines that answer thousands of requests a second.

Each request is encoded once, and one thread sends those bytes over many connections. Replies are
read only after the clock has stopped. `tritonclient` would take more CPU than the server does.
"""

import asyncio
import itertools
import json
import re
import struct
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from tritonpipe.bench.load import Timing
from tritonpipe.errors import ServerError
from tritonpipe.server.addresses import Addresses

_LENGTH = re.compile(rb"content-length: *(\d+)", re.I)
_TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Load:
    addresses: Addresses
    requests: Sequence[bytes]

    def run(self, clients: int, seconds: float) -> tuple[Timing, list[tuple[int, str]]]:
        """Cycle through the requests, each at least once, with one in flight for each client.

        Returns the timing, and the distinct answers, each with the index of its request.
        """
        replies: set[tuple[int, bytes]] = set()
        latencies: list[float] = []
        counter = itertools.count()

        async def client() -> None:
            reader, writer = await asyncio.open_connection(self.addresses.host, self.addresses.http)
            with closing(writer):
                for count in counter:
                    sent, number = time.perf_counter(), count % len(self.requests)
                    if sent - start > seconds and count >= len(self.requests):
                        return
                    writer.write(self.requests[number])
                    length = _LENGTH.findall(await reader.readuntil(b"\r\n\r\n"))[0]
                    replies.add((number, await reader.readexactly(int(length))))
                    latencies.append(time.perf_counter() - sent)

        async def all_clients() -> None:
            async with asyncio.timeout(seconds + _TIMEOUT_SECONDS):
                await asyncio.gather(*(client() for _ in range(clients)))

        start, cpu = time.perf_counter(), time.thread_time()
        try:
            asyncio.run(all_clients())
        except (OSError, EOFError) as error:
            raise ServerError(f"the server stopped answering: {error!r}") from error
        timing = Timing(time.perf_counter() - start, latencies, {}, time.thread_time() - cpu)
        return timing, list(_answers(replies))


def http_request(
    model: str, tensors: tuple[str, str], item: bytes, parameters: Mapping[str, object]
) -> bytes:
    """A raw HTTP request for one BYTES input and one output, in KServe's binary extension."""
    data = struct.pack("<I", len(item)) + item
    tensor = {"name": tensors[0], "datatype": "BYTES", "shape": [1, 1]}
    header = json.dumps(
        {
            "inputs": [tensor | {"parameters": {"binary_data_size": len(data)}}],
            "outputs": [{"name": tensors[1]}],
            "parameters": parameters,
        }
    )
    head = (
        f"POST /v2/models/{model}/infer HTTP/1.1\r\nHost: localhost\r\n"
        f"Inference-Header-Content-Length: {len(header)}\r\n"
        f"Content-Length: {len(header) + len(data)}\r\n\r\n"
    )
    return (head + header).encode() + data


def _answers(replies: set[tuple[int, bytes]]) -> Iterator[tuple[int, str]]:
    for number, body in replies:
        reply = json.loads(body)
        if "error" in reply:
            raise ServerError(reply["error"])
        data = reply["outputs"][0]["data"]
        yield number, data[0] if isinstance(data[0], str) else json.dumps({"embedding": data})
