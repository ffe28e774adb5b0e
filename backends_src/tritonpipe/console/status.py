"""The status line that shows the progress, result or error of each action."""

from dataclasses import dataclass, field
from typing import Self

from tritonpipe.console.markup import Html, tag


@dataclass(frozen=True)
class Status:
    text: str = ""
    failed: bool = False
    seconds: float | None = field(default=None, compare=False)

    @classmethod
    def done(cls, seconds: float, text: str = "") -> Self:
        return cls(text, seconds=seconds)

    @classmethod
    def failure(cls, error: Exception) -> Self:
        return cls(str(error), failed=True)

    def __str__(self) -> str:
        if self.failed:
            return f"Error: {self.text}"
        if self.seconds is None:
            return self.text
        return f"Done in {duration(self.seconds)}" + (f": {self.text}" if self.text else ".")

    def html(self) -> Html:
        state = "failed" if self.failed else "waiting" if self.seconds is None else "done"
        return tag("p", str(self), class_=f"status {state}", role="status")


CANCELLED = Status("Cancelled.")


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1000:.{0 if seconds >= 0.01 else 1 if seconds >= 0.001 else 2}f} ms"
