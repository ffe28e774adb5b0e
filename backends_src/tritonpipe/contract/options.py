"""The base of each task's request parameters."""

from collections.abc import Mapping
from functools import cache
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from tritonpipe.contract.values import explain
from tritonpipe.errors import InvalidInput


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore")

    @classmethod
    def read(cls, parameters: Mapping[str, object]) -> Self:
        """Take these options from a request's parameters, given as numbers or strings."""
        if not parameters:
            return cls._defaults()
        try:
            return cls.model_validate(parameters)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InvalidInput(f"parameter {problem['loc'][0]}: {explain(problem)}") from None

    @classmethod
    @cache
    def _defaults(cls) -> Self:
        return cls()
