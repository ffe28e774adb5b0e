"""What a text network gave in; its task's results out."""

from collections.abc import Iterator
from typing import ClassVar

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import to_json
from tritonpipe.contract.settings import DEFAULT_TEXT_TASK
from tritonpipe.stages.rows import item_column, text_column
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.tasks.text import Item, text_task
from tritonpipe.text.scores import check_finite_input
from tritonpipe.text.sequences import SequenceLayout

_HEAVY_SEQUENCES = 256


class TextResults(SimpleStage):
    default_task: ClassVar[str] = DEFAULT_TEXT_TASK
    """For a config that names no task."""

    def __init__(self, context: Context) -> None:
        parameters = {"task": self.default_task, **context.parameters}
        task = text_task(parameters["task"].lower())
        settings = task.settings_type.from_parameters(parameters)
        self._task = task(task.describe(settings, context.models_root), settings)
        inputs = (*task.reads, *task.marks, t.TRUNCATED)
        self._of_items = [tensor for tensor in inputs if tensor in (*t.TEXTS, t.TRUNCATED)]
        self._of_sequences = [tensor for tensor in inputs if tensor not in self._of_items]

    def answer(self, request: Request) -> Reply:
        options = self._task.read_options(request.parameters)
        for tensor in self._of_sequences:
            if tensor.datatype == "FP32":
                check_finite_input(tensor.name, request[tensor])
        layout = SequenceLayout.of(request.inputs)
        request.defer_if(sum(layout.counts) - request.items > _HEAVY_SEQUENCES)
        results = [self._task.read(item, options) for item in self._items(request, layout)]
        forms = [self._task.typed_forms(result) for result in results]
        reply = {form.name: item_column([item[form] for item in forms], form) for form in forms[0]}
        if self._task.kind.gives_json:
            reply[t.RESULT.name] = text_column(map(to_json, results))
        return reply

    def _items(self, request: Request, layout: SequenceLayout) -> Iterator[Item]:
        sequences = layout.unfold({tensor.name: request[tensor] for tensor in self._of_sequences})
        for index, own in enumerate(layout.items()):
            item = {tensor: request[tensor][index] for tensor in self._of_items}
            yield item | {tensor: sequences[tensor.name][own] for tensor in self._of_sequences}
