"""Answers every request of a stream, in order, with many in flight."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO

from tritonpipe.client.ordering import in_order
from tritonpipe.errors import InvalidInput, TritonpipeError, Unavailable
from tritonpipe.stream.dialects import Dialect
from tritonpipe.stream.json_framing import Document
from tritonpipe.stream.reader import StreamReader
from tritonpipe.stream.tokens import Prediction, TokenPipeline, Tokens

_REQUESTS_IN_A_CALL = 16
_CALLS_IN_FLIGHT = 16

RequestResult = Prediction | TritonpipeError | str


@dataclass(frozen=True)
class StreamReply:
    line: int
    request_id: object
    outcome: RequestResult


class Session:
    def __init__(self, pipeline: TokenPipeline, dialect: Dialect, reader: StreamReader) -> None:
        self._pipeline, self._dialect, self._reader = pipeline, dialect, reader
        self._lost: Unavailable | None = None

    def run(self, out: TextIO) -> int:
        """Returns how many requests failed. Raises at the end if the server has gone away."""
        # An answer with a logit for every word of the vocabulary can take 62 MB.
        in_flight = 2 if self._pipeline.vocabulary_wide else _CALLS_IN_FLIGHT
        in_array, failed, comma = self._dialect.in_array, 0, ""
        out.write("[" if in_array else "")
        try:
            if self._dialect.opening:
                out.write(f"{self._dialect.opening}\n")
                out.flush()
                comma = ","
            for replies in in_order(self._answer, self._groups(), in_flight):
                for reply in replies:
                    failed += isinstance(reply.outcome, TritonpipeError)
                    out.write(f"{comma}{self._format(reply)}\n")
                    comma = "," if in_array else ""
                out.flush()
        finally:
            out.write("]\n" if in_array else "")
            out.flush()
        if self._lost:
            raise self._lost
        return failed

    def _groups(self) -> Iterator[Sequence[Document]]:
        """Group requests that arrived together into calls. No request waits for a later one."""
        size = 1 if self._pipeline.per_token else _REQUESTS_IN_A_CALL
        for arrived in self._dialect.split(self._reader):
            yield from (arrived[start : start + size] for start in range(0, len(arrived), size))

    def _answer(self, documents: Sequence[Document]) -> list[StreamReply]:
        ids: dict[int, object] = {}
        outcomes: dict[int, RequestResult] = {}
        by_input_names: dict[frozenset[str], dict[int, Tokens]] = defaultdict(dict)
        for index, document in enumerate(documents):
            try:
                fields = document.fields()
                ids[index] = fields.get("request_id")
                if isinstance(request := self._dialect.read(fields), str):
                    outcomes[index] = request
                else:
                    by_input_names[frozenset(request)][index] = request
            except InvalidInput as error:
                outcomes[index] = error
        for requests in by_input_names.values():
            outcomes.update(zip(requests, self._predict(list(requests.values())), strict=True))
        return [StreamReply(each.line, ids.get(i), outcomes[i]) for i, each in enumerate(documents)]

    def _predict(self, requests: list[Tokens]) -> Sequence[RequestResult]:
        if self._lost:
            return [self._lost] * len(requests)
        try:
            return self._pipeline.predict(requests)
        except TritonpipeError as error:
            if not isinstance(error, InvalidInput) and not self._pipeline.reachable():
                self._lost = Unavailable(f"the server has gone away: {error}")
                self._reader.wind_down()
            if len(requests) == 1:
                return [self._lost or error]
        half = len(requests) // 2  # Bisect until the failing request is alone.
        return [*self._predict(requests[:half]), *self._predict(requests[half:])]

    def _format(self, reply: StreamReply) -> str:
        match reply.outcome:
            case Prediction() as found:
                members = self._dialect.answer(found)
            case TritonpipeError() as error:
                members = self._dialect.refuse(f"line {reply.line}: {error}")
            case str(members):
                pass
        return f'{{"request_id": {json.dumps(reply.request_id)}, {members}}}'
