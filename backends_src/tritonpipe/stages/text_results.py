"""What a text network gave in; its task's results out."""

from typing import ClassVar

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import to_json
from tritonpipe.contract.settings import DEFAULT_TEXT_TASK
from tritonpipe.models.texts import describe_text_model
from tritonpipe.stages.rows import item_column, text_column
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.tasks.text import text_task
from tritonpipe.text.scores import check_finite_input


class TextResults(SimpleStage):
    default_task: ClassVar[str] = DEFAULT_TEXT_TASK
    """For a config that names no task."""

    def __init__(self, context: Context) -> None:
        parameters = {"task": self.default_task, **context.parameters}
        task = text_task(parameters["task"].lower())
        settings = task.settings_type.from_parameters(parameters)
        self._task = task(describe_text_model(settings, context.models_root), settings)
        self._inputs = (*task.reads, *task.marks, t.TRUNCATED)

    def answer(self, request: Request) -> Reply:
        options = self._task.read_options(request.parameters)
        for tensor in self._inputs:
            if tensor.datatype == "FP32":
                check_finite_input(tensor.name, request[tensor])
        results = [
            self._task.read(dict(zip(self._inputs, rows, strict=True)), options)
            for rows in zip(*(request[tensor] for tensor in self._inputs), strict=True)
        ]
        forms = [self._task.typed_forms(result) for result in results]
        typed = {form.name: item_column([item[form] for item in forms], form) for form in forms[0]}
        return {t.RESULT.name: text_column(map(to_json, results)), **typed}
