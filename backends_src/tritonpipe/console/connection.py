"""The server and model that one browser tab has chosen. Refreshing it survives a restart."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from tritonpipe.client.transport import Json
from tritonpipe.console.catalogue import Catalogue, read_catalogue
from tritonpipe.console.http import request, request_json
from tritonpipe.console.model import ServedModel, describe, read_configs
from tritonpipe.console.status import Status
from tritonpipe.console.target import Target, model_route
from tritonpipe.errors import TritonpipeError
from tritonpipe.tasks.task import KINDS


@dataclass(frozen=True)
class ConnectionState:
    target: Target
    name: str = ""
    version: str = ""
    catalogue: Catalogue = field(default_factory=Catalogue)
    metadata: Json = field(default_factory=dict)
    configs: Mapping[str, Json] = field(default_factory=dict)
    model: ServedModel | None = None
    """Kept while the server is down, so that a form keeps what was typed into it."""
    status: Status = field(default_factory=lambda: Status("Connecting…"))

    def choose(self, name: str, version: str) -> "ConnectionState":
        return ConnectionState(self.target, name, version, self.catalogue).refreshed()

    def move(self, target: Target) -> "ConnectionState":
        """Switch to another server, and keep the chosen model unless its list lacks that one."""
        moved = replace(self, target=target, metadata={}, catalogue=Catalogue()).refreshed()
        listed = moved.catalogue.models()
        return moved.choose("", "") if listed and moved.name not in listed else moved

    def refreshed(self) -> "ConnectionState":
        start = time.perf_counter()
        try:
            catalogue = read_catalogue(self.target, self.catalogue)
        except TritonpipeError as error:
            gone = replace(self.catalogue, listings=())
            return replace(self, catalogue=gone, metadata={}, status=Status.failure(error))
        now = replace(self, catalogue=catalogue, name=self.name or _first_choice(catalogue))
        try:
            return (
                now._with_model(start)
                if now.name
                else now._with_status("Type a model's name.", start)
            )
        except TritonpipeError as error:
            return replace(now, metadata={}, status=Status.failure(error))

    def versions(self) -> dict[str, bool]:
        stated = dict.fromkeys(map(str, self.metadata.get("versions") or ()), True)
        known = stated | self.catalogue.versions(self.name)
        return dict(sorted(known.items(), key=lambda item: (len(item[0]), item[0])))

    def _with_model(self, start: float) -> "ConnectionState":
        route = model_route(self.name, self.version)
        metadata = request_json(self.target, route)
        model, configs = self.model, read_configs(self.target, self.name, self.version)
        if (metadata, configs) != (self.metadata, self.configs):  # A reload may change a setting.
            model = describe(self.target, self.name, self.version, metadata, configs)
        ready = request(self.target, f"{route}/ready").status == 200
        now = replace(self, metadata=metadata, configs=configs, model=model)
        return now._with_status(f"{self.name} is {'ready' if ready else 'not ready'}.", start)

    def _with_status(self, model_status: str, start: float) -> "ConnectionState":
        models = self.catalogue.models()
        listed = (
            f"{sum(models.values())} of {len(models)} models ready" if models else "no model list"
        )
        text = f"{self.catalogue.server} at {self.target.url}, {listed}. {model_status}"
        return replace(self, status=Status.done(time.perf_counter() - start, text))


def _first_choice(catalogue: Catalogue) -> str:
    ready = [name for name, is_ready in catalogue.models().items() if is_ready]
    ready.sort(key=lambda name: name in catalogue.stages)
    usual = (kind.usual for kind in KINDS)
    return next((name for name in (*usual, *ready) if name in ready), "")
