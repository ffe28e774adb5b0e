"""Reads a server's name, its extensions and its list of models."""

import json
from contextlib import suppress
from dataclasses import dataclass

from tritonpipe.console.http import expect_kserve, request, request_json
from tritonpipe.console.target import Target
from tritonpipe.errors import ServerError, Unavailable


@dataclass(frozen=True)
class Listing:
    name: str
    version: str
    ready: bool


@dataclass(frozen=True)
class Catalogue:
    server: str = ""
    binary: bool = False
    """Whether the server takes binary tensors, which are an extension of the protocol."""
    listings: tuple[Listing, ...] = ()

    def models(self) -> dict[str, bool]:
        """Maps each model's name to whether any of its versions is ready."""
        ready = {listing.name for listing in self.listings if listing.ready}
        return {name: name in ready for name in sorted({item.name for item in self.listings})}

    def versions(self, name: str) -> dict[str, bool]:
        mine = (item for item in self.listings if item.name == name and item.version)
        return {item.version: item.ready for item in mine}


def read_catalogue(target: Target) -> Catalogue:
    try:
        server = request_json(target, "/v2")
    except Unavailable:
        raise
    except ServerError as error:
        raise ServerError(f"{target.url} gave no KServe v2 metadata: {error}") from None
    with expect_kserve(target):
        name = f"{server['name']} {server.get('version', '')}".strip()
        binary = "binary_tensor_data" in (server.get("extensions") or ())
    return Catalogue(name, binary, _listings(target))


def _listings(target: Target) -> tuple[Listing, ...]:
    with suppress(ServerError), expect_kserve(target):
        index = json.loads(request(target, "/v2/repository/index", b"{}").checked().body)
        return tuple(
            Listing(str(item["name"]), str(item.get("version") or ""), item.get("state") == "READY")
            for item in index
        )
    # The index is often restricted. Fall back to statistics, which list the models that are ready.
    with suppress(ServerError), expect_kserve(target):
        statistics = request_json(target, "/v2/models/stats")["model_stats"]
        return tuple(Listing(str(item["name"]), str(item["version"]), True) for item in statistics)
    return ()
