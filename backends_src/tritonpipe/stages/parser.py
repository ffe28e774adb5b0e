"""A network's own outputs in; the four SSD layers out, by way of the user's function."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from tritonpipe.contract.settings import ParserSettings
from tritonpipe.contract.tensors import IMAGE_SIZE
from tritonpipe.contract.values import Number, explain
from tritonpipe.errors import ModelError
from tritonpipe.models.detectors import describe_detector
from tritonpipe.stages.functions import load_function, users_code
from tritonpipe.stages.rows import image_sizes, pack_layers
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.vision.framing import PictureSize, Size
from tritonpipe.vision.ssd import Layers


class Parsed(BaseModel):
    class_id: Annotated[int, Field(ge=-(2**31), lt=2**31)]
    score: Number
    box: tuple[Number, Number, Number, Number]


_PARSED = TypeAdapter(list[Parsed])


class Parser(SimpleStage):
    runs_users_code = True

    def __init__(self, context: Context) -> None:
        settings = ParserSettings.from_parameters(context.parameters)
        self._framing = describe_detector(settings, context.models_root).framing
        self._parse = load_function(settings.parser, context.folder)
        self._name = f"parser {Path(settings.parser).name}"
        self._timeout = settings.timeout

    def answer(self, request: Request) -> Reply:
        tensors = {name: rows for name, rows in request.inputs.items() if name != IMAGE_SIZE.name}
        items = []
        for item, size in enumerate(image_sizes(request)):
            outputs = {name: rows[item].copy() for name, rows in tensors.items()}
            with users_code(self._name, self._timeout):
                found = self._parse(outputs, PictureSize(*size, self._framing.place(size)))
                found = list(found) if isinstance(found, Iterator) else found
            items.append(self._layers(found, size))
        return pack_layers(items)

    def _layers(self, found: Any, size: Size) -> Layers:
        try:
            parsed = _PARSED.validate_python(found, from_attributes=True)
        except ValidationError as error:
            problem = error.errors()[0]
            place = "".join(f"[{step!r}]" for step in problem["loc"])
            raise ModelError(
                f"{self._name} must return a list of dicts with class_id, score and box; "
                f"result{place}: {explain(problem)}"
            ) from None
        boxes = np.reshape([item.box for item in parsed], (-1, 4))[:, [1, 0, 3, 2]] / (size * 2)
        scores, classes = [item.score for item in parsed], [item.class_id for item in parsed]
        return Layers(len(parsed), np.array(scores), np.array(classes), boxes)
