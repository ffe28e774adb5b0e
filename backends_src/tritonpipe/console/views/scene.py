"""What the views draw from."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tritonpipe.client.transport import Json
from tritonpipe.contract.results import TextResult
from tritonpipe.contract.tensors import Array
from tritonpipe.tasks.task import ANSWERER, CLASSIFIER
from tritonpipe.tasks.text import text_tasks

MISFIT = (ValueError, LookupError, TypeError, OverflowError, RecursionError)
"""What reading an output raises when it only resembles what a view expects."""


@dataclass(frozen=True)
class Scene:
    outputs: Mapping[str, Array]
    picture: Array | None = None
    """The RGB pixels that the model was shown."""
    text: str = ""
    """The text that the model was given."""
    task: str = ""
    """The model's text task, if it states one."""
    names: Sequence[str] = ()
    """Class names by id, for outputs that have none."""
    score_threshold: float = 0
    classes: Sequence[str] = ()
    """The names or ids of the boxes to keep; all if empty."""
    pairs: Sequence[str] = ()
    """The second text of each item: a question's context, or the documents to rank."""
    offers_windows: bool = False
    """Whether the form can ask for a long text to be read in windows."""

    @cached_property
    def documents(self) -> list[Json]:
        """The JSON objects among the outputs, of the first item of the batch."""
        found: list[Any] = []
        for array in self.outputs.values():
            if array.dtype == object and array.size:
                with suppress(*MISFIT):
                    found.append(json.loads(array.flat[0]))
        return [document for document in found if isinstance(document, dict)]

    @cached_property
    def result(self) -> TextResult | None:
        """Of the first item of the batch, if the model is one of our text pipelines."""
        task = text_tasks().get(self.task)
        kind = ANSWERER if self.outputs.keys() >= ANSWERER.output_names else CLASSIFIER
        for document in self.documents:
            with suppress(*MISFIT):
                result: TextResult = kind.read(json.dumps(document), task)
                return result
        return None

    def document(self, *keys: str) -> Json | None:
        return next((item for item in self.documents if item.keys() >= set(keys)), None)

    def numeric(self) -> Iterator[tuple[str, Array]]:
        """The outputs that hold numbers, less the dimensions of 1 in front."""
        for name, array in self.outputs.items():
            if array.dtype != object and array.size:
                while array.ndim > 1 and len(array) == 1:
                    array = array[0]
                # numpy knows BF16 only as bytes.
                yield name, array.astype(np.float32) if array.dtype.kind == "V" else array

    def name(self, class_id: int) -> str:
        return self.names[class_id] if 0 <= class_id < len(self.names) else str(class_id)
