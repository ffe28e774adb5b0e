"""The parameters that a request may carry."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from tritonpipe.contract.values import Count, Fraction, Length, explain, nearest, quoted
from tritonpipe.errors import InvalidInput


def _split_classes(value: Any) -> tuple[str, ...]:
    names = tuple(name for part in str(value).split(",") if (name := part.strip()))
    if not names:
        raise ValueError("expected class names or ids, separated by commas")
    return names


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore")

    @classmethod
    def read(cls, parameters: Mapping[str, object]) -> Self:
        """Take this task's options from a request's parameters, given as numbers or strings."""
        if not parameters:
            return cls._defaults()
        for name in parameters:
            if meant := _misspelt(name):
                raise InvalidInput(f'unknown parameter {quoted(name)}; did you mean "{meant}"?')
        try:
            return cls.model_validate(parameters)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InvalidInput(f"parameter {problem['loc'][0]}: {explain(problem)}") from None

    @classmethod
    @cache
    def _defaults(cls) -> Self:
        return cls()


class DetectionOptions(Options):
    """None leaves the pipeline's own setting in force."""

    score_threshold: Fraction | None = None
    iou_threshold: Fraction | None = None
    top_k: Count | None = None
    min_width: Length | None = None
    min_height: Length | None = None
    classes: Annotated[tuple[str, ...], BeforeValidator(_split_classes)] | None = None
    class_agnostic: bool = False


class TextOptions(Options):
    top_labels: Count = 5
    truncate: bool = True


_KNOWN = (*DetectionOptions.model_fields, *TextOptions.model_fields)


@lru_cache(maxsize=256)
def _misspelt(name: str) -> str | None:
    # Only near misses are refused: proxies and other models have parameters of their own.
    return None if name in _KNOWN else nearest(name, _KNOWN, at_least=0.8)
