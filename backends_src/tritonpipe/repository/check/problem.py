"""The problems that the check reports, and helpers for wording their fixes."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tritonpipe.contract.values import nearest, quoted

Severity = Literal["error", "warning"]
Route = tuple[str | int, ...]
"""The path to a field of a config: ("input", 0, "dims"). A map's entries go by their keys."""


@dataclass(frozen=True)
class Problem:
    severity: Severity
    """An error stops a model from loading, or fails requests that its config allows."""
    file: Path
    line: int | None
    cause: str
    fix: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else str(self.file)
        return f"{place}: {self.severity}: {self.cause}; {self.fix}"


@dataclass(frozen=True)
class Finding:
    """A rule's result, before its line is looked up. `where` is a config field, or a file."""

    where: Route | Path
    cause: str
    fix: str
    severity: Severity = "error"
    line: int | None = None


def suggestion(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """The fix for a name that is not among the known ones."""
    names = list(known)
    if guess := nearest(name, names):
        return f"did you mean {quoted(guess)}?"
    return otherwise or (f"use one of {listed(names)}" if names else "remove it")


def listed(names: Iterable[str], most: int = 8) -> str:
    shown = [quoted(name) for name in names]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")
