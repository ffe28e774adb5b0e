"""A stream's token requests, and how they travel to a pipeline's network."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tritonpipe.client.client import Client
from tritonpipe.contract import tensors as t
from tritonpipe.contract.tensors import Array
from tritonpipe.contract.values import quoted
from tritonpipe.errors import InvalidInput
from tritonpipe.tasks.task import ANSWERER, tensor_names
from tritonpipe.tasks.text import text_tasks

Tokens = dict[str, Array]
"""The network's inputs by name, all of one shape [N,L]."""

_INPUTS = (t.TOKEN_IDS, t.ATTENTION_MASK, t.TOKEN_TYPE_IDS, t.POSITION_IDS)


def read_tokens(fields: Mapping[str, Any], names: Sequence[str], *, nested: bool) -> Tokens:
    """`names` are the dialect's words for the ids, the mask, the types and the positions."""
    if fields.get(names[0]) is None:
        raise InvalidInput(f"{names[0]} is missing")
    tokens: Tokens = {}
    for name, tensor in zip(names, _INPUTS, strict=True):
        if (value := fields.get(name)) is not None:
            tokens[tensor.name] = array = _integers(name, value if nested else [value])
            if array.shape != (shape := tokens[t.TOKEN_IDS.name].shape):
                given, needed = (
                    " x ".join(map(str, s[not nested :])) for s in (array.shape, shape)
                )
                raise InvalidInput(f"{name} has {given} values, but {names[0]} has {needed}")
    return tokens


def _integers(name: str, rows: Any) -> Array:
    if not isinstance(rows, list) or not rows:
        raise InvalidInput(f"{name}: expected a list of lists, got {quoted(rows)}")
    for row in rows:
        if not isinstance(row, list) or not row:
            raise InvalidInput(f"{name}: expected a list that is not empty, got {quoted(row)}")
        if len(row) != len(rows[0]):
            raise InvalidInput(f"{name}: its lists differ in length")
        if set(map(type, row)) != {int}:
            wrong = next(value for value in row if type(value) is not int)
            raise InvalidInput(f"{name}: expected whole numbers, got {quoted(wrong)}")
    try:
        return np.array(rows, np.int64)
    except OverflowError:
        raise InvalidInput(f"{name}: a number is out of range") from None


@dataclass(frozen=True)
class Prediction:
    logits: Array
    """[N,C] logits or embeddings, or [N,L,C] from a model that predicts per token.

    From one that answers questions it is [2N,1,L], as ml-cpp has it: for each text in turn, the
    logits of the answer's start, then those of its end.
    """
    tokens: Array | None
    seconds: float


class TokenPipeline:
    def __init__(self, client: Client, pipeline: str) -> None:
        tensors = tensor_names(client.metadata(pipeline))
        task = next(task for task in text_tasks().values() if task.kind.offered_by(*tensors))
        self._client, self._model = client, f"{pipeline}_{task.network}"
        self._finds_spans = ANSWERER.met_by(*tensors)
        offered = {output["name"] for output in client.metadata(self._model)["outputs"]}
        self._outputs = [o.name for o in (t.PREDICTIONS, t.TOKENS) if o.name in offered]
        self.per_token = t.TOKENS.name in offered
        self.vocabulary_wide = any(
            task.vocabulary_wide and tensor.name in offered
            for task in text_tasks().values()
            for tensor in task.ranked
        )

    def predict(self, requests: Sequence[Tokens]) -> list[Prediction]:
        """In one call. Several must have the same inputs, and be for a model of whole texts."""
        started = time.monotonic()
        inputs = {name: _stacked([tokens[name] for tokens in requests]) for name in requests[0]}
        reply = self._client.infer(self._model, inputs, outputs=self._outputs)
        if self._finds_spans:
            by_text = reply[t.PREDICTIONS.name].transpose(0, 2, 1)
            logits = by_text.reshape(-1, 1, by_text.shape[2])
            return [Prediction(logits, None, time.monotonic() - started)]
        ends = np.cumsum([len(tokens[t.TOKEN_IDS.name]) for tokens in requests])
        return [
            Prediction(logits, reply.get(t.TOKENS.name), time.monotonic() - started)
            for logits in np.split(reply[t.PREDICTIONS.name], ends[:-1])
        ]

    def reachable(self) -> bool:
        return self._client.ready()


def _stacked(arrays: Sequence[Array]) -> Array:
    """Padded with zeros. They are zeros in the mask too, so the server drops them again."""
    stacked = np.zeros((sum(map(len, arrays)), max(a.shape[1] for a in arrays)), np.int64)
    start = 0
    for array in arrays:
        stacked[start : start + len(array), : array.shape[1]] = array
        start += len(array)
    return stacked


def numbers(logits: Array, *, flat: bool) -> str:
    """As a JSON array. Row by row, because millions of Python floats would take gigabytes."""
    if logits.ndim == 1:
        return json.dumps(logits.astype(np.float64).round(7).tolist())
    if flat:
        rows = logits.reshape(-1, logits.shape[-1])
        return f"[{', '.join(numbers(row, flat=True)[1:-1] for row in rows)}]"
    return f"[{', '.join(numbers(part, flat=False) for part in logits)}]"
