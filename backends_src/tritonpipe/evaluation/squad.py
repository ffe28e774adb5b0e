"""Exact match and F1 of a question-answering pipeline, as SQuAD's own script measures them."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from tritonpipe.contract.values import explain
from tritonpipe.errors import InvalidInput
from tritonpipe.tasks.question_answering import Answers
from tritonpipe.textfile import read_text

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class _Answer(BaseModel):
    text: str


class _Question(BaseModel):
    question: str
    answers: list[_Answer]


class _Paragraph(BaseModel):
    context: str
    qas: list[_Question]


class _Article(BaseModel):
    paragraphs: list[_Paragraph]


class _File(BaseModel):
    data: list[_Article]


@dataclass(frozen=True)
class SquadExample:
    question: str
    context: str
    answers: list[str]
    """Any of them is right. SQuAD 2 has none for a question that the context leaves open."""


@dataclass(frozen=True)
class AnswerScores:
    total: int
    """How many questions were scored."""
    exact_match: float
    f1: float
    unanswerable: int


def read_squad(path: Path) -> list[SquadExample]:
    """The questions of a file in the format of SQuAD 1.1 or 2."""
    try:
        articles = _File.model_validate_json(read_text(path)).data
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        cause = f"{place} {explain(problem)}" if place else problem["msg"]
        raise InvalidInput(f"{path}: not in SQuAD's JSON format: {cause}") from None
    examples = [
        SquadExample(entry.question, paragraph.context, [answer.text for answer in entry.answers])
        for article in articles
        for paragraph in article.paragraphs
        for entry in paragraph.qas
    ]
    if not examples:
        raise InvalidInput(f"{path}: there are no questions in it")
    return examples


def score_answers(
    examples: Sequence[SquadExample], results: Iterable[Answers | None]
) -> AnswerScores:
    """Compare each best answer with the true ones. A result of None is left out."""
    total = exact = unanswerable = 0
    f1 = 0.0
    for example, result in zip(examples, results, strict=True):
        if result is not None:
            given = _words(result.answers[0].text) if result.answers else []
            truths = list(filter(None, map(_words, example.answers))) or [[]]
            total += 1
            exact += given in truths
            f1 += max(_f1(given, truth) for truth in truths)
            unanswerable += not example.answers
    if not total:
        raise InvalidInput("every question failed, so there is no F1")
    return AnswerScores(total, exact / total, f1 / total, unanswerable)


def _words(answer: str) -> list[str]:
    """In lower case, less punctuation and articles."""
    return re.sub(r"\b(a|an|the)\b", " ", answer.lower().translate(_NO_PUNCTUATION)).split()


def _f1(given: list[str], truth: list[str]) -> float:
    if not (given or truth):
        return 1
    return 2 * (Counter(given) & Counter(truth)).total() / (len(given) + len(truth))
