"""A request's tensors as the values that a custom step's function is called with."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tritonpipe.contract import tensors as t
from tritonpipe.contract.settings import StepSettings
from tritonpipe.contract.values import unknown
from tritonpipe.errors import ConfigError, InvalidInput, blame
from tritonpipe.stages.rows import check_total_bytes
from tritonpipe.stages.stage import Request
from tritonpipe.tasks import TASKS
from tritonpipe.tasks.task import MALFORMED, json_outputs

_PADDED = (t.BOXES.name, t.SCORES.name, t.CLASS_IDS.name)


class Arguments:
    def __init__(
        self, settings: StepSettings, kinds: Sequence[Any], declared: Sequence[t.Tensor]
    ) -> None:
        """`kinds` are the function's annotations, one for each of the settings' inputs."""
        self._settings, self._kinds = settings, kinds
        self._task = TASKS.get(settings.task or "")
        self._results = json_outputs(self._task)
        self._tensors = {tensor.name: tensor for tensor in declared}
        for name, kind in zip(settings.inputs, kinds, strict=True):
            if (tensor := self._tensors.get(name)) is None:
                raise ConfigError(unknown("input", name, self._tensors))
            text = tensor.datatype == "BYTES"
            no_number = kind in (int, float, bool) and (text or tensor.dims != (1,))
            no_text = kind in (str, bytes) and not text
            if no_number or no_text or (kind is str and name == t.IMAGE.name):
                raise ConfigError(f"{name} can't be given as {kind.__name__}")

    def __call__(self, request: Request) -> Iterator[list[Any]]:
        """One item at a time, so that only one picture is in memory at full size."""
        check_total_bytes(request.inputs.values(), self._settings.max_request_bytes)
        pictures = None
        if t.IMAGE.name in self._settings.inputs:
            # Here, because a step for text should not pay for the image libraries.
            from tritonpipe.stages.step_pictures import Pictures

            pictures = Pictures(request, self._settings)
        for item in range(request.items):
            values = []
            for name, kind in zip(self._settings.inputs, self._kinds, strict=True):
                with blame(f"{name}[{item}]"):
                    if pictures and name == t.IMAGE.name:
                        values.append((pictures.file if kind is bytes else pictures.pixels)(item))
                    else:
                        values.append(self._value(request, name, kind, item))
            yield values

    def _value(self, request: Request, name: str, kind: Any, item: int) -> Any:
        if name not in request.inputs:
            return b"" if kind is bytes else ""
        row = request.inputs[name][item]
        if name in _PADDED and t.COUNT in request:
            row = row[: request[t.COUNT][item, 0]]
        if row.dtype != object:
            return kind(row.item()) if kind in (int, float, bool) else row.copy()
        if self._tensors[name].dims == (1,):
            return self._text(row[0], name, kind)
        as_bytes = kind in (bytes, list[bytes])
        texts = [data if as_bytes else self._text(data, name, str) for data in row.flat]
        return np.array(texts, object).reshape(row.shape).tolist()

    def _text(self, data: bytes, name: str, kind: Any) -> Any:
        limit = self._settings.max_text_bytes
        if name in (t.TEXT.name, t.TEXT_PAIR.name) and len(data) > limit:
            raise InvalidInput(f"the text has {len(data)} bytes; the limit is {limit}")
        if kind is bytes:
            return data
        try:
            text = data.decode()
            is_result = name in self._results and kind is not str
            return self._results[name].read(text, self._task) if is_result else text
        except UnicodeDecodeError as error:
            raise InvalidInput(f"invalid UTF-8 at byte {error.start}") from None
        except MALFORMED:
            raise InvalidInput("expected the JSON that a pipeline gives") from None
