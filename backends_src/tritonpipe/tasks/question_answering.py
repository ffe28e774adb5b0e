"""Question answering: a question and a context in, the parts of the context that answer it out."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tritonpipe.contract.results import Span, TextResult


@dataclass(frozen=True)
class Answer:
    text: str
    score: float
    start: int
    end: int
    """`text` is `context[start:end]`, counted in code points."""


@dataclass(frozen=True)
class Answers(TextResult):
    """The answers to one question, best first."""

    answers: tuple[Answer, ...]
    truncated: bool

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        data = json.loads(text)
        return cls(tuple(Answer(**answer) for answer in data["answers"]), data["truncated"])

    def spans(self) -> Sequence[Span]:
        return [Span("answer", it.score, it.text, it.start, it.end) for it in self.answers]
