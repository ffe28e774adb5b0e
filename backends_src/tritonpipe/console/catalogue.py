"""Reads a server's name, its extensions and its list of models."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from tritonpipe.client.transport import Json
from tritonpipe.console.http import expect_kserve, request, request_json
from tritonpipe.console.target import Target, model_route
from tritonpipe.contract import tensors as t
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
    stages: Mapping[str, str] = field(default_factory=dict)
    """Maps each model that is only a step of ensembles to one of those."""

    def models(self) -> dict[str, bool]:
        """Maps each model's name to whether any of its versions is ready."""
        ready = {listing.name for listing in self.listings if listing.ready}
        return {name: name in ready for name in sorted({item.name for item in self.listings})}

    def versions(self, name: str) -> dict[str, bool]:
        mine = (item for item in self.listings if item.name == name and item.version)
        return {item.version: item.ready for item in mine}


def read_catalogue(target: Target, known: Catalogue) -> Catalogue:
    """Telling the stages takes every model's config, so it is done only when the list changes."""
    try:
        server = request_json(target, "/v2")
    except Unavailable:
        raise
    except ServerError as error:
        raise ServerError(f"{target.url} gave no KServe v2 metadata: {error}") from None
    with expect_kserve(target):
        name = f"{server['name']} {server.get('version', '')}".strip()
        binary = "binary_tensor_data" in (server.get("extensions") or ())
        listings = _listings(target)
        stages = known.stages if listings == known.listings else _stages(target, listings)
    return Catalogue(name, binary, listings, stages)


def read_config(target: Target, name: str, version: str = "") -> Json:
    """Empty where there is none: the route is a Triton extension, and may be restricted."""
    reply = request(target, f"{model_route(name, version)}/config")
    with suppress(ValueError, TypeError):
        return dict(json.loads(reply.body)) if reply.status == 200 else {}
    return {}


def steps_of(config: Json) -> list[Json]:
    return list(config.get("ensemble_scheduling", {}).get("step", ()))


def _stages(target: Target, listings: tuple[Listing, ...]) -> dict[str, str]:
    names = sorted({listing.name for listing in listings if listing.ready}, reverse=True)
    configs = {name: read_config(target, name) for name in names}
    steps = {s["model_name"]: name for name, config in configs.items() for s in steps_of(config)}
    return {step: name for step, name in steps.items() if not _is_pipeline(configs.get(step, {}))}


def _is_pipeline(config: Json) -> bool:
    """The members of a combined pipeline are steps too. Its inner ensemble has dotted outputs."""
    inputs, outputs = ({e["name"] for e in config.get(key, ())} for key in ("input", "output"))
    takes_items = inputs <= {tensor.name for tensor in (t.IMAGE, *t.TEXTS)}
    return bool(steps_of(config)) and takes_items and not any("." in name for name in outputs)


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
