"""Question answering: a question and a context in, the parts of the context that answer it out."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from pydantic import Field

from tritonpipe.contract import tensors as t
from tritonpipe.contract.results import Span, TextResult
from tritonpipe.contract.settings import TextModel
from tritonpipe.contract.values import Count
from tritonpipe.errors import InvalidInput
from tritonpipe.tasks.task import ANSWERER
from tritonpipe.tasks.text import Item, TextOptions, TextTask
from tritonpipe.text.scores import softmax
from tritonpipe.text.windows import stitch
from tritonpipe.text.words import without_spaces, word_offsets

if TYPE_CHECKING:
    from tritonpipe.text.tokenizing import Tokens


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


class AnswerSettings(TextModel):
    max_answer_tokens: Count = 15
    """The most tokens in an answer."""
    align_to_words: bool = True
    """Whether an answer that begins or ends inside a word takes in all of that word."""
    handle_impossible_answer: bool = False
    """For a SQuAD 2 model: whether to leave out answers that score less than "no answer"."""


class AnswerOptions(TextOptions):
    top_answers: Annotated[Count, Field(le=100)] = 1
    handle_impossible_answer: bool | None = None


class QuestionAnswering(TextTask):
    kind = ANSWERER
    outputs = (t.ANSWER, t.SCORE, t.RESULT)
    own_tensors = (t.ANSWER,)
    options = AnswerOptions
    result = Answers
    settings_type = AnswerSettings
    answers = "answers"
    examples = ("Who wrote to Charles Babbage?", "Where was the Red Cross founded?")
    example_pairs = (
        "In 1843 Ada Lovelace wrote to Charles Babbage about her notes on his Analytical Engine.",
        "The Red Cross was founded in Geneva in 1863, four years after the battle of Solferino.",
    )

    needs_pair = merges_windows = True
    long_text = "window"
    marks = (t.WANTED, t.OFFSETS)

    auto_class = "AutoModelForQuestionAnswering"
    heads = dict.fromkeys(("bert", "distilbert", "roberta", "xlm-roberta"), ("qa_outputs",))
    per_token = True
    reads = (t.TEXT_PAIR, t.TOKEN_PREDICTIONS)

    def mark(self, tokens: "Tokens") -> Sequence[ArrayLike]:
        """Wants the context's tokens, and the very first, where a model points for "no answer"."""
        if 0 not in tokens.sequence_ids:
            raise InvalidInput("expected a question, got an empty text")
        return [True, *(text == 1 for text in tokens.sequence_ids[1:])], tokens.offsets

    def read(self, item: Item, options: AnswerOptions) -> Answers:
        context, by_window = item[t.TEXT_PAIR].item().decode(), item[t.TOKEN_PREDICTIONS]
        logits, offsets = stitch(by_window[:, 1:], item[t.OFFSETS][:, 1:], item[t.WANTED][:, 1:])
        if self.settings.align_to_words:
            offsets = word_offsets(context, offsets)
        # A text has no answer only if every window says so, so the most doubtful one counts.
        no_answer = min(by_window[:, 0], key=sum)
        # One softmax over all windows. One for each would make the most of a window with no answer.
        starts, ends = softmax(np.vstack([no_answer, logits]).T)
        may_decline = options.handle_impossible_answer
        if may_decline is None:
            may_decline = self.settings.handle_impossible_answer
        least = starts[0] * ends[0] if may_decline else 0

        found: dict[tuple[int, int], Answer] = {}
        for first, last, score in _spans(starts[1:], ends[1:], self.settings.max_answer_tokens):
            if len(found) == options.top_answers or score < least:
                break
            start, end = without_spaces(context, int(offsets[first, 0]), int(offsets[last, 1]))
            if start < end:
                found.setdefault((start, end), Answer(context[start:end], score, start, end))
        return Answers(tuple(found.values()), item[t.TRUNCATED].item())

    @staticmethod
    def typed_forms(result: Answers) -> dict[t.Tensor, Any]:
        best = result.answers[0] if result.answers else Answer("", 0, 0, 0)
        return {t.ANSWER: best.text, t.SCORE: best.score}


def _spans(starts: t.Array, ends: t.Array, longest: int) -> Iterator[tuple[int, int, float]]:
    """The first token, last token and score of each span of up to `longest` tokens, best first."""
    if not (longest := min(longest, len(ends))):
        return
    scores = starts[:, None] * sliding_window_view(np.pad(ends, (0, longest - 1)), longest)
    for index in np.argsort(-scores, axis=None):
        first, extra = divmod(int(index), longest)
        if first + extra < len(ends):
            yield first, first + extra, float(scores[first, extra])
