"""A pipeline's reply as typed results, one for each item."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from tritonpipe.client.transport import Json
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import ServerError
from tritonpipe.tasks import TASKS
from tritonpipe.tasks.task import MALFORMED, PipelineKind, Task


@dataclass(frozen=True)
class ServedPipeline:
    """What a pipeline's config says of it. The defaults are for one whose config can't be read."""

    task: type[Task] | None = None
    max_items: int = 1
    lists: frozenset[str] = frozenset()
    """The outputs that are declared as more than one value, however many a reply has."""

    @classmethod
    def from_config(cls, config: Json) -> Self:
        name = config.get("parameters", {}).get("task", {}).get("string_value", "")
        outputs = config.get("output", ())
        lists = frozenset(it["name"] for it in outputs if list(map(int, it["dims"])) != [1])
        return cls(TASKS.get(name), max(1, config.get("max_batch_size", 0)), lists)

    @property
    def kind(self) -> PipelineKind | None:
        return self.task.kind if self.task else None

    def results(self, kind: PipelineKind, model: str, reply: Mapping[str, Array]) -> list[Any]:
        if missing := kind.output_names - reply.keys():
            raise ServerError(f"{model} gives no {min(missing)}; it is no {kind.noun} pipeline")
        task = self.task if self.kind is kind else None
        own = own_outputs(kind)
        try:
            results = [
                kind.result({name: reply[name][item] for name in own & reply.keys()}, task)
                for item in range(len(reply[kind.output.name]))
            ]
        except MALFORMED as error:
            raise ServerError(f"{model}: {kind.output.name}: {error}") from None
        added = {name: array for name, array in reply.items() if name not in own}
        return [
            result.attach(
                {name: _plain(array[item], name in self.lists) for name, array in added.items()}
            )
            for item, result in enumerate(results)
        ]


@cache
def own_outputs(kind: PipelineKind) -> frozenset[str]:
    """The outputs that such a pipeline has without custom steps."""
    of_tasks = {tensor.name for task in kind.tasks for tensor in task.outputs}
    return frozenset(of_tasks | kind.output_names)


def _plain(row: Array, listed: bool) -> Any:
    """One item's row as a number, a text or nested lists of them. Other bytes stay bytes."""
    if row.dtype == object:
        row = row.copy()
        for index, cell in enumerate(row.flat):
            with suppress(UnicodeDecodeError):
                row.flat[index] = cell.decode()
    return row.item() if row.shape == (1,) and not listed else row.tolist()
