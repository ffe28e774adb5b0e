"""The two wire formats, ndjson and ml-cpp: how a request is parsed, and a reply is written."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tritonpipe.contract import tensors as t
from tritonpipe.contract.values import quoted
from tritonpipe.errors import InvalidInput
from tritonpipe.stream.json_framing import Document, by_brace, by_line
from tritonpipe.stream.tokens import Prediction, Tokens, numbers, read_tokens

DialectName = Literal["ndjson", "ml-cpp"]


@dataclass(frozen=True)
class Dialect:
    """A wire format. Each reply is the JSON members that follow `request_id`, with no braces."""

    split: Callable[[Iterable[str]], Iterator[list[Document]]]
    read: Callable[[Mapping[str, Any]], Tokens | str]
    """Returns a request's tokens, or the reply itself if the request needs no model."""
    answer: Callable[[Prediction], str]
    refuse: Callable[[str], str]
    in_array: bool = False
    opening: str | None = None
    """A whole JSON object that is written before any request is read."""


def _members(**values: object) -> str:
    return json.dumps(values)[1:-1]


def _read_ndjson(fields: Mapping[str, Any]) -> Tokens:
    names = ("token_ids", "attention_mask", "token_type_ids", "position_ids")
    tokens = read_tokens(fields, names, nested=False)
    if t.ATTENTION_MASK.name not in tokens:
        raise InvalidInput("attention_mask is missing")
    return tokens


def _answer_ndjson(found: Prediction) -> str:
    tokens = "" if found.tokens is None else ", " + _members(tokens=found.tokens[0].tolist())
    return f'"predictions": {numbers(found.logits, flat=True)}{tokens}'


def _read_ml_cpp(fields: Mapping[str, Any]) -> Tokens | str:
    if "control" in fields:
        return _control(fields)
    tokens = read_tokens(fields, ("tokens", "arg_1", "arg_2", "arg_3"), nested=True)
    return {t.ATTENTION_MASK.name: np.ones_like(tokens[t.TOKEN_IDS.name])} | tokens


def _answer_ml_cpp(found: Prediction) -> str:
    logits = found.logits if found.logits.ndim == 3 else found.logits[None]
    timing = _members(cache_hit=False, time_ms=round(found.seconds * 1000))
    return f'{timing}, "result": {{"inference": {numbers(logits, flat=False)}}}'


def _control(fields: Mapping[str, Any]) -> str:
    """Answer an ml-cpp control message. None has an effect: Triton does the work, with no cache."""
    control, count = fields["control"], fields.get("num_allocations")
    if type(control) is not int or control not in (0, 1, 2):
        raise InvalidInput(f"control: expected 0, 1 or 2, got {quoted(control)}")
    if control == 1:
        return _members(ack={"acknowledged": True})
    if control == 2:
        return _members(process_stats=_memory())
    if type(count) is not int or count < 1:
        raise InvalidInput(f"num_allocations: expected a positive number, got {quoted(count)}")
    return _thread_settings(count)


def _thread_settings(count: int) -> str:
    return _members(thread_settings={"num_threads_per_allocation": 1, "num_allocations": count})


def _memory() -> dict[str, int]:
    with suppress(OSError):
        lines = Path("/proc/self/status").read_text().splitlines()
        sizes = {line.split()[0]: int(line.split()[1]) * 1024 for line in lines if line[:2] == "Vm"}
        return {"memory_rss": sizes["VmRSS:"], "memory_max_rss": sizes["VmHWM:"]}
    if sys.platform == "win32":
        raise InvalidInput("control: 2 is not available on Windows")
    import resource

    most = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS, which counts bytes.
    return {"memory_rss": most, "memory_max_rss": most}


DIALECTS: dict[DialectName, Dialect] = {
    "ndjson": Dialect(by_line, _read_ndjson, _answer_ndjson, lambda why: _members(error=why)),
    "ml-cpp": Dialect(
        by_brace,
        _read_ml_cpp,
        _answer_ml_cpp,
        lambda why: _members(error={"error": why}),
        in_array=True,
        opening=f'{{"request_id": "ignore", {_thread_settings(1)}}}',
    ),
}
