"""What `Client` and `AsyncClient` do, written once. See `waiting` for how both can run it."""

import json
from collections.abc import Awaitable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from tritonpipe.client.address import Address
from tritonpipe.client.inputs import (
    USE_OBJECTS,
    exact_array,
    image_inputs,
    may_have_lost_zeros,
    text_inputs,
)
from tritonpipe.client.results import ServedPipeline, own_outputs
from tritonpipe.client.retrying import Retrying
from tritonpipe.client.transport import Transport
from tritonpipe.client.waiting import Waiting
from tritonpipe.contract import tensors as t
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, ServerError, TritonpipeError, Unavailable
from tritonpipe.tasks.detection import pixels_model
from tritonpipe.tasks.task import KINDS, PipelineKind, kind_of, tensor_names

Value = TypeVar("Value")
Inputs = dict[str, Array]
Parameters = Mapping[str, object]

ITEMS_IN_FLIGHT = {kind: 8 if kind.input == t.IMAGE else 32 for kind in KINDS}
ONE_ITEM_METHODS = " or ".join(kind.method for kind in KINDS if not kind.pair)
_BATCH_SIZES = {t.IMAGE: 4, t.TEXT: 16}
_LEAST_IN_FLIGHT = 4
_LABELS = "candidate_labels"


@dataclass(frozen=True)
class RunPlan:
    """How `run` sends its items."""

    model: str
    kind: PipelineKind
    batch_size: int
    in_flight: int


class ClientCore:
    def __init__(
        self,
        address: Address,
        transport: Transport,
        waiting: Waiting,
        timeout: float,
        retry_for: float | None,
    ) -> None:
        self._address, self._once, self._waiting = address, transport, waiting
        self.transport = Retrying(transport, waiting, retry_for, timeout, address)
        self._defaults: dict[PipelineKind, str] = {}
        self._served: dict[str, ServedPipeline] = {}

    async def infer(
        self,
        model: str,
        inputs: Mapping[str, Array],
        parameters: Parameters | None,
        outputs: Sequence[str] = (),
        request_id: str = "",
    ) -> dict[str, Array]:
        given = {k: _spell(v) for k, v in (parameters or {}).items() if v is not None}
        exact = {name: exact_array(name, array) for name, array in inputs.items()}
        try:
            return await self.transport.infer(model, exact, given, outputs, request_id)
        except InvalidInput as error:
            if any(may_have_lost_zeros(name, array) for name, array in inputs.items()):
                raise InvalidInput(f"{error} ({USE_OBJECTS})") from None
            raise

    async def one(
        self, kind: PipelineKind, item: Any, model: str | None, parameters: Parameters
    ) -> Any:
        """One item's result."""
        inputs = await self._inputs(kind, item)
        [result] = await self._results(kind, await self.pipeline(kind, model), inputs, parameters)
        return result

    async def plan(
        self,
        model: str | None,
        items: object,
        batch_size: int | None = None,
        in_flight: int | None = None,
        kind: PipelineKind | None = None,
    ) -> RunPlan:
        """With no `kind`, the model's own is taken."""
        for name, value in (("batch_size", batch_size), ("in_flight", in_flight)):
            if value is not None and value < 1:
                raise InvalidInput(f"{name}: expected at least 1, got {value}")
        model = await self.pipeline(kind, model) if kind else str(model)
        metadata = await self.transport.metadata(model)
        if (its_kind := kind_of(*tensor_names(metadata))) is None:
            raise InvalidInput(f"{model} is not a pipeline of one task; call it with infer")
        kind = kind or its_kind
        if not kind.offered_by(*tensor_names(metadata)):
            raise InvalidInput(kind.mistaken(model, its_kind, its_kind.method))
        # A batch pads a step's outputs of varying size, and the padding can't be told apart.
        added = [
            output for output in metadata["outputs"] if output["name"] not in own_outputs(kind)
        ]
        ragged = any(int(size) == -1 for output in added for size in output["shape"][1:])
        # An iterator may be slow to give its next item, which would hold back the ones before.
        size = batch_size or (_BATCH_SIZES[kind.input] if isinstance(items, Sized) else 1)
        size = 1 if ragged else min(size, (await self._describe(model)).max_items)
        in_flight = in_flight or max(_LEAST_IN_FLIGHT, ITEMS_IN_FLIGHT[kind] // size)
        return RunPlan(model, kind, size, in_flight)

    async def batch(
        self, kind: PipelineKind, items: Iterable[Any], model: str, parameters: Parameters
    ) -> list[Any]:
        """Each item's result or its own error, from as few requests as their shapes allow."""
        outcomes: list[Any] = [await own_error(self._inputs(kind, item)) for item in items]
        readable = [(place, it) for place, it in enumerate(outcomes) if isinstance(it, dict)]
        for _, alike in groupby(
            readable, lambda entry: [(k, v.shape) for k, v in entry[1].items()]
        ):
            places, inputs = zip(*alike, strict=True)
            results = await self._together(kind, model, inputs, parameters)
            for place, result in zip(places, results, strict=True):
                outcomes[place] = result
        return outcomes

    async def pipeline(self, kind: PipelineKind, model: str | None) -> str:
        if named := model or self._address.pipeline:
            return named
        if kind not in self._defaults:
            self._defaults[kind] = await self._default(kind)
        return self._defaults[kind]

    async def pipelines(self, kind: PipelineKind) -> list[str]:
        names = await self.models()
        return [name for name in names if kind.fits(await self.transport.metadata(name))]

    async def models(self) -> list[str]:
        # From the statistics, because the repository index is restricted.
        return sorted({entry["name"] for entry in await self.transport.statistics()})

    async def _inputs(self, kind: PipelineKind, item: Any) -> Inputs:
        if kind.input == t.TEXT:
            return text_inputs(item)
        if isinstance(item, bytes | np.ndarray):
            return image_inputs(item)
        return await self._waiting.call(partial(image_inputs, item, kind.method))

    async def _together(
        self, kind: PipelineKind, model: str, items: Sequence[Inputs], parameters: Parameters
    ) -> list[Any]:
        inputs = {name: np.concatenate([item[name] for item in items]) for name in items[0]}
        results = await own_error(self._results(kind, model, inputs, parameters))
        if not isinstance(results, TritonpipeError):
            return results
        if len(items) == 1:
            return [results]
        # One bad item fails its whole request, so each is sent again alone.
        return [(await self._together(kind, model, [item], parameters))[0] for item in items]

    async def _results(
        self, kind: PipelineKind, model: str, inputs: Inputs, parameters: Parameters
    ) -> list[Any]:
        called = pixels_model(model) if t.PIXELS.name in inputs else model
        if parameters.get(_LABELS) is not None:
            await self._require_zero_shot(called)
        try:
            reply = await self.infer(called, inputs, parameters)
        except Unavailable:
            raise
        except TritonpipeError:
            if self._served.get(called, ServedPipeline()).kind is not kind:
                await self._refuse_another_kind(kind, model)
            raise
        served = await self._describe(called)
        other_task = served.kind not in (kind, None)
        if other_task or not kind.output_names <= reply.keys():
            await self._refuse_another_kind(kind, model, other_task)
        return served.results(kind, called, reply)

    async def _require_zero_shot(self, model: str) -> None:
        """A pipeline of another task would ignore the caller's labels, and answer with its own."""
        task = (await self._describe(model)).task
        if task and _LABELS not in task.options.model_fields:
            self._served.pop(model, None)  # Its task can change when it is reloaded.
            raise InvalidInput(
                f"parameter {_LABELS}: {model} does not take it; give model= the name of a "
                "zero-shot-classification pipeline"
            )

    async def _refuse_another_kind(
        self, kind: PipelineKind, model: str, other_task: bool = False
    ) -> None:
        """Asks the server afresh, because a pipeline's task can change when it is reloaded."""
        try:
            tensors = tensor_names(await self._once.metadata(model))
        except TritonpipeError:
            return
        its = kind_of(*tensors)
        if its and its is not kind and (other_task or not kind.offered_by(*tensors)):
            raise InvalidInput(kind.mistaken(model, its, its.method)) from None

    async def _describe(self, model: str) -> ServedPipeline:
        if model not in self._served:
            try:
                self._served[model] = ServedPipeline.from_config(await self._once.config(model))
            except Unavailable:  # Not worth holding a result back for; the next call asks again.
                return ServedPipeline()
            except TritonpipeError:  # The route is Triton's own, and a gateway may not pass it.
                self._served[model] = ServedPipeline()
        return self._served[model]

    async def _default(self, kind: PipelineKind) -> str:
        usual = await own_error(self.transport.metadata(kind.usual))
        if not isinstance(usual, TritonpipeError) and kind.fits(usual):
            return kind.usual
        fitting = await own_error(self.pipelines(kind))
        if isinstance(fitting, TritonpipeError):  # A gateway may let only inference through.
            return kind.usual
        if name := kind.default_among(fitting):
            return name
        if not fitting and not isinstance(usual, TritonpipeError):
            return kind.usual  # One that was edited by hand may have more inputs, and still work.
        if not fitting:
            raise ServerError(f"{self._address.url} has no {kind.noun} pipeline")
        raise ServerError(
            f"{self._address.url} has several {kind.noun} pipelines; "
            f"choose one of {', '.join(fitting)} with model="
        )


async def own_error(call: Awaitable[Value]) -> Value | TritonpipeError:
    """A call's result, or the error that is its own. A server that is gone fails every call."""
    try:
        return await call
    except Unavailable:
        raise
    except TritonpipeError as error:
        return error


def succeeded(outcome: Value | TritonpipeError, place: str) -> Value:
    """An item's result. Its error is raised, with `place` to say which item it was."""
    if isinstance(outcome, TritonpipeError):
        raise type(outcome)(f"{place}: {outcome}") from None
    return outcome


def _spell(value: object) -> str:
    # Strings, because older servers refuse a floating-point parameter.
    if not isinstance(value, list | tuple | set):
        return str(value)
    names = list(map(str, value))
    ambiguous = any("," in name or name.lstrip().startswith("[") for name in names)
    return json.dumps(names) if ambiguous else ",".join(names)
