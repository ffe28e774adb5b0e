"""Which of a server's models are pipelines, and what each takes and gives, by their configs."""

import asyncio
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from tritonpipe.client.async_client import AsyncClient
from tritonpipe.client.results import ServedPipeline, own_outputs
from tritonpipe.client.transport import Json, Unreachable
from tritonpipe.contract import tensors as t
from tritonpipe.contract.metrics import permanent_name
from tritonpipe.contract.settings import Limits
from tritonpipe.contract.values import unknown
from tritonpipe.errors import InvalidInput, ServerError, Unavailable
from tritonpipe.rest.errors import Refusal
from tritonpipe.tasks.task import PipelineKind, Task, kind_of

Configs = Mapping[str, Json]

_FRESH_SECONDS = 1
_RELOAD_SECONDS = 0.2
_NAME = re.compile(r"\w[\w.-]{0,199}", re.ASCII)  # No other reaches a URL of Triton's.


@dataclass(frozen=True)
class Member:
    """A pipeline of one task, served alone or as a part of a combined one."""

    name: str
    kind: PipelineKind
    served: ServedPipeline
    outputs: Mapping[str, Json]
    """The config's entries, by name."""

    @property
    def tasks(self) -> list[type[Task]]:
        """Its own, or for a repository that states none, those that it may be."""
        return [self.served.task] if self.served.task else self.kind.tasks

    @property
    def step_outputs(self) -> list[Json]:
        own = own_outputs(self.kind)
        return [entry for name, entry in self.outputs.items() if name not in own]

    def results(self, reply: Mapping[str, t.Array]) -> list[Any]:
        mine = {name: array for name, array in reply.items() if name in self.outputs}
        return self.served.results(self.kind, self.name, mine)


@dataclass(frozen=True)
class Pipeline:
    name: str
    members: list[Member]
    max_items: int
    max_request_bytes: int

    @classmethod
    def read(cls, name: str, configs: Configs) -> Self | None:
        """`configs` has the model's own and those of all that it calls. None for a stage."""
        if not (members := _members(name, configs)):
            return None
        # A batch pads a step's outputs of varying size, and the padding can't be told apart.
        ragged = any(-1 in map(int, o["dims"]) for it in members for o in it.step_outputs)
        max_items = 1 if ragged else max(1, configs[name].get("max_batch_size", 0))
        limits = (
            config.get("parameters", {}).get("max_request_bytes") for config in configs.values()
        )
        stated = [int(limit["string_value"]) for limit in limits if limit]
        return cls(name, members, max_items, min(stated, default=Limits().max_request_bytes))

    def takes(self, tensor: t.Tensor) -> bool:
        return any(member.kind.input == tensor for member in self.members)

    @property
    def kind(self) -> PipelineKind | None:
        """None for a combined pipeline."""
        return self.members[0].kind if len(self.members) == 1 else None

    @property
    def pair(self) -> tuple[str, str] | None:
        """What its two texts are, if it needs two."""
        return next((member.kind.pair for member in self.members if member.kind.pair), None)

    @property
    def parameters(self) -> list[str]:
        """The request parameters that it takes, in the order of their declaration."""
        tasks = (task for member in self.members for task in member.tasks)
        return list(dict.fromkeys(name for task in tasks for name in task.options.model_fields))


class Catalogue:
    """Configs are kept for a second, so answers follow a reload at the cost of few calls."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._configs: dict[str, tuple[float, Json]] = {}

    async def find(self, name: str) -> Pipeline:
        """Raises 404 for a name that is no pipeline's, and 503 for one that is restarting."""
        try:
            if pipeline := await self._read(name):
                return pipeline
        except Unreachable:
            raise
        except Unavailable:
            if await self._may_come_back(name):
                raise
        names = [pipeline.name for pipeline in await self.pipelines()]
        served = f"there are: {', '.join(names)}" if names else "there are none"
        raise Refusal(404, f"{unknown('pipeline', name, names)} ({served})", "model")

    async def pipelines(self) -> list[Pipeline]:
        """Those that are ready."""
        configs = await self._ready_configs()
        found = []
        for name in filter(_is_public, configs):
            with suppress(KeyError):  # One of its stages has just gone.
                found.append(Pipeline.read(name, _with_callees(name, configs)))
        return list(filter(None, found))

    async def _read(self, name: str) -> Pipeline | None:
        configs: dict[str, Json] = {}
        wanted = [name] if _is_public(name) else []
        while wanted:
            model = wanted.pop()
            if (config := await self._config(model)) is None:
                return None
            configs[model] = config
            wanted += [callee for callee in _callees(config) if callee not in configs]
        return Pipeline.read(name, configs) if configs else None

    async def _may_come_back(self, name: str) -> bool:
        """Triton says the same of a pipeline that an edit removed as of one that is restarting.

        But the other stages of one that is restarting are still loaded, with nothing to call them.
        """
        configs = await self._ready_configs()
        called = {callee for config in configs.values() for callee in _callees(config)}
        if any(not _callees(configs[model]) for model in configs.keys() - called):
            return True
        await asyncio.sleep(_RELOAD_SECONDS)  # A combined pipeline comes back after its members.
        return not configs or name in await self._client.models()

    async def _ready_configs(self) -> Configs:
        configs = {}
        for name in await self._client.models():
            try:
                configs[name] = await self._config(name)
            except Unreachable:
                raise
            except Unavailable:  # It has been unloaded since.
                continue
        self._configs = {name: kept for name, kept in self._configs.items() if name in configs}
        return {name: config for name, config in configs.items() if config}

    async def _config(self, model: str) -> Json | None:
        """None if the server has never had such a model."""
        if (kept := self._configs.get(model)) and time.monotonic() < kept[0]:
            return kept[1]
        try:
            config = await self._client.config(model)
        except (InvalidInput, ServerError) as error:
            if isinstance(error, Unavailable) or "unknown model" not in str(error):
                raise
            return None
        self._configs[model] = time.monotonic() + _FRESH_SECONDS, config
        return config


def _is_public(name: str) -> bool:
    """A reload serves each model under a temporary name too."""
    return bool(_NAME.fullmatch(name)) and permanent_name(name) == name


def _callees(config: Json) -> list[str]:
    return [step["model_name"] for step in config.get("ensemble_scheduling", {}).get("step", ())]


def _with_callees(name: str, configs: Configs) -> Configs:
    found = {name: configs[name]}
    for callee in _callees(configs[name]):
        found |= _with_callees(callee, configs)
    return found


def _members(name: str, configs: Configs) -> list[Member]:
    config = configs[name]
    inputs, outputs = _by_name(config.get("input", ())), _by_name(config.get("output", ()))
    if not (callees := _callees(config)):
        return []
    if len(parts := _parts(callees, configs)) > 1:
        return parts if all(part.outputs.keys() <= outputs.keys() for part in parts) else []
    served, kind = ServedPipeline.from_config(config), kind_of(set(inputs), set(outputs))
    return [Member(name, served.kind or kind, served, outputs)] if kind else []


def _parts(callees: Iterable[str], configs: Configs) -> list[Member]:
    """The pipelines among an ensemble's steps, and inside those of its steps that only wrap."""
    return [
        part
        for callee in callees
        for part in _members(callee, configs) or _parts(_callees(configs[callee]), configs)
    ]


def _by_name(entries: Iterable[Json]) -> dict[str, Json]:
    return {entry["name"]: entry for entry in entries}
