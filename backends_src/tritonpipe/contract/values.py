"""Value types that a spec, a stage's settings and a request share, and their error messages."""

import json
import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_core import ErrorDetails


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


NotBoolean = BeforeValidator(_not_boolean)
AnyCase = BeforeValidator(_lower)

Number = Annotated[float, Field(allow_inf_nan=False), NotBoolean]
Fraction = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False), NotBoolean]
Length = Annotated[float, Field(ge=0, allow_inf_nan=False), NotBoolean]
Count = Annotated[int, Field(ge=1, lt=2**31), NotBoolean]


def matching(pattern: str, in_words: str) -> AfterValidator:
    """Like pydantic's `pattern`, but its message is not the regular expression."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {in_words}")
        return text

    return AfterValidator(check)


def quoted(value: object) -> str:
    """A user's value for a message: on one line, and short."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 80 else text[:79] + "…"


def explain(problem: ErrorDetails) -> str:
    """One of pydantic's findings, as what was expected and what came."""
    if problem["type"] == "missing":
        return "is required"
    if problem["type"] in ("model_type", "dict_type"):
        return f"expected `key: value` pairs, got {quoted(problem['input'])}"
    if problem["type"] in ("too_short", "too_long"):
        limits = problem["ctx"]
        bound = "least" if problem["type"] == "too_short" else "most"
        count = limits.get("min_length", limits.get("max_length"))
        return f"expected at {bound} {count} values, got {quoted(problem['input'])}"
    message = problem["msg"].removeprefix("Value error, ").split(", unable to")[0]
    message = message.replace("Input should be", "expected")
    if isinstance(problem["input"], dict):
        return message
    return f"{message}, got {quoted(problem['input'])}"


def nearest(name: str, known: Iterable[str], at_least: float = 0.6) -> str | None:
    """The known name that `name` most resembles, the earliest of equals, if any is near."""
    typed = name[:100].lower()

    def likeness(candidate: str) -> float:
        # A long word can stand for the whole: "treshold" for "score_threshold".
        forms = [candidate, *(word for word in candidate.split("_") if len(word) >= 8)]
        return max(SequenceMatcher(None, typed, form.lower()).ratio() for form in forms)

    best = max(known, key=likeness, default=None)
    return best if best is not None and likeness(best) >= at_least else None


def is_blank(text: str) -> bool:
    """Whether it has only spaces, counting those of no width."""
    return not text.replace("\u200b", "").replace("\ufeff", "").strip()


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """A message for a name that is not among the known ones, with a suggestion if there is one."""
    guess = nearest(name, known)
    return f"unknown {kind} {quoted(name)}" + (f"; did you mean {quoted(guess)}?" if guess else "")
