from functools import wraps
from typing import Any

from tritonpipe.cli import classify


@wraps(classify.command, assigned=["__annotations__"])
def command(**flags: Any) -> None:
    """Classify texts by labels of your own: `classify`, on a zero-shot pipeline."""
    classify.command(**flags)
