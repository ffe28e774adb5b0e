"""What a server is, and which models it has."""

import json
from contextlib import suppress
from dataclasses import dataclass

from tritonpipe.console.http import ask, ask_json, understanding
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
        """Whether any version is ready, by name."""
        ready = {listing.name for listing in self.listings if listing.ready}
        return {name: name in ready for name in sorted({item.name for item in self.listings})}

    def versions(self, name: str) -> dict[str, bool]:
        mine = (item for item in self.listings if item.name == name and item.version)
        return {item.version: item.ready for item in mine}


def read_catalogue(target: Target) -> Catalogue:
    try:
        server = ask_json(target, "/v2")
    except Unavailable:
        raise
    except ServerError as error:
        raise ServerError(f"{target.url} gave no KServe v2 metadata: {error}") from None
    with understanding(target):
        name = f"{server['name']} {server.get('version', '')}".strip()
        binary = "binary_tensor_data" in (server.get("extensions") or ())
    return Catalogue(name, binary, _listings(target))


def _listings(target: Target) -> tuple[Listing, ...]:
    with suppress(ServerError), understanding(target):
        index = json.loads(ask(target, "/v2/repository/index", b"{}").checked().body)
        return tuple(
            Listing(str(item["name"]), str(item.get("version") or ""), item.get("state") == "READY")
            for item in index
        )
    # The index is often restricted. Statistics are kept for the models that are ready.
    with suppress(ServerError), understanding(target):
        statistics = ask_json(target, "/v2/models/stats")["model_stats"]
        return tuple(Listing(str(item["name"]), str(item["version"]), True) for item in statistics)
    return ()
