"""Detections, and what other networks made of their crops, in; detections with attributes out."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import Detections, to_json
from tritonpipe.contract.settings import CascadeAttributeSettings
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.models.image_models import class_names, describe_image_model
from tritonpipe.stages.rows import read_detections, text_column
from tritonpipe.stages.stage import Context, Reply, Request, SimpleStage
from tritonpipe.tasks.image_classification import ImageLabels
from tritonpipe.tasks.task import MALFORMED
from tritonpipe.vision.crops import Choice

# Writing this many numbers as JSON takes about half a second.
_HEAVY_VALUES = 500_000

Attribute = dict[str, Any]


class CascadeAttributes(SimpleStage):
    def __init__(self, context: Context) -> None:
        settings = CascadeAttributeSettings.from_parameters(context.parameters)
        self._class_names = {}
        for name, classifier in settings.classifiers.items():
            with blame(f"crops.{name}: {classifier.model}"):
                card = describe_image_model(classifier, context.models_root)
                self._class_names[name] = class_names(classifier, card, context.folder)

    def answer(self, request: Request) -> Reply:
        results = read_detections(request)
        try:
            choices = [
                {name: Choice(*choice) for name, choice in json.loads(text).items()}
                for text in request[t.CHOSEN][:, 0]
            ]
            vectors = {name: _vectors(request, name) for name in choices[0]}
            embeddings = (rows for name, rows in vectors.items() if name not in self._class_names)
            request.defer_if(sum(rows.size for rows in embeddings) > _HEAVY_VALUES)
            values = {name: self._attributes(name, rows) for name, rows in vectors.items()}
            results = [_attached(*pair, values) for pair in zip(results, choices, strict=True)]
        except (*MALFORMED, AttributeError, StopIteration):
            raise InvalidInput("expected the tensors that a cascade's other stages give") from None
        return {t.DETECTIONS.name: text_column(map(to_json, results))}

    def _attributes(self, name: str, vectors: t.Array) -> Iterator[Attribute]:
        names = self._class_names.get(name)
        for vector in vectors:
            if names is None:
                yield {"embedding": vector.tolist()}
            else:
                best = ImageLabels.best(vector, names, 1)
                yield {"label": best.label, "class_id": best.class_id, "score": best.score}


def _vectors(request: Request, name: str) -> t.Array:
    """One row for each crop of an entry, from the layout that `CROP_COUNT` describes."""
    rows, counts = (request[t.for_entry(tensor, name)] for tensor in (t.VECTORS, t.CROP_COUNT))
    return rows.reshape(len(rows) * counts.max(), -1)[: counts.sum()] if counts.any() else rows[:0]


def _attached(
    result: Detections, chosen: dict[str, Choice], values: dict[str, Iterator[Attribute]]
) -> Detections:
    """Takes from `values` the attributes of this picture's crops."""
    attributes: dict[int, dict[str, Attribute]] = defaultdict(dict)
    for name, choice in chosen.items():
        for index in choice.indices:
            attributes[index][name] = next(values[name])
    found = (replace(d, attributes=attributes.get(i)) for i, d in enumerate(result.detections))
    truncated = {name: choice.left_out for name, choice in chosen.items() if choice.left_out}
    return replace(result, detections=tuple(found), crops_truncated=truncated or None)
