"""What is asked of a video, and what each of its frames gives back."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tritonpipe.contract.results import Detections
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput


@dataclass(frozen=True)
class VideoJob:
    source: str | os.PathLike[str]
    """A file, or a file://, http:// or rtsp:// URI."""
    out: str | os.PathLike[str] | None = None
    """The annotated MP4. It is complete once the iterator is exhausted or closed."""
    every: int = 1
    """Infer on every Nth frame, and carry the boxes between."""
    limit: int | None = None
    """Stop after this many frames."""
    count: str | Sequence[str | int] | None = None
    """The classes that the banner counts; by default persons and vehicles."""
    reconnect: float = 30
    """For how many seconds to try to get a lost live source back."""
    show: Callable[[str], None] = logging.getLogger(__name__).warning
    """Is told when a live source is lost, and when it is back."""

    def __post_init__(self) -> None:
        for name, value in (("every", self.every), ("limit", self.limit)):
            if value is not None and value < 1:
                raise InvalidInput(f"{name}: expected at least 1, got {value}")


@dataclass(frozen=True)
class VideoFrame(Detections):
    frame: int
    """Its number in the source, from 0. A live source skips the numbers of dropped frames."""
    time: float
    """Seconds since the first frame."""
    inferred: bool
    """False if the detections are carried over from an earlier frame."""
    pixels: Array = field(repr=False, compare=False)
    """RGB [H,W,3], upright, with nothing drawn on it."""

    @property
    def counts(self) -> dict[str, int]:
        """How many detections each label has."""
        return dict(Counter(found.label for found in self.detections))

    def record(self) -> dict[str, Any]:
        """All but the pixels, for a line of JSON."""
        names = ("frame", "time", "width", "height", "inferred", "detections", "counts")
        return {name: getattr(self, name) for name in names}
