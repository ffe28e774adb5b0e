"""The options of a video run, and the result for each frame."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tritonpipe.contract.results import Detections
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.vision.counting import Dwell
from tritonpipe.vision.regions import Line, Zone

Region = TypeVar("Region", Line, Zone)
Coordinates = Mapping[str, Sequence[float]]
"""By name, x1, y1, x2, y2, … in pixels of the source."""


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
    """Called with a message when a live source is lost, and when it is back."""
    track: bool = False
    """Keep only the detections that are on a track, each with its `track_id`."""
    lines: Coordinates | None = None
    """The lines at which to count crossings. They imply `track`."""
    zones: Coordinates | None = None
    """The polygons in which to count objects. They imply `track`."""
    mot: str | os.PathLike[str] | None = None
    """A file for the boxes, as MOTChallenge text."""

    def __post_init__(self) -> None:
        for name, value in (("every", self.every), ("limit", self.limit)):
            if value is not None and value < 1:
                raise InvalidInput(f"{name}: expected at least 1, got {value}")
        self.regions()

    @property
    def tracking(self) -> bool:
        return bool(self.track or self.lines or self.zones)

    def regions(self) -> tuple[dict[str, Line], dict[str, Zone]]:
        return _regions(Line, self.lines or {}), _regions(Zone, self.zones or {})


def _regions(kind: type[Region], given: Coordinates) -> dict[str, Region]:
    regions = {}
    for name, coordinates in given.items():
        with blame(f'{kind.__name__.lower()} "{name}"'):
            regions[name] = kind.of(coordinates)
    return regions


@dataclass(frozen=True)
class VideoFrame(Detections):
    frame: int
    """The frame's index in the source, from 0. A live source skips those of dropped frames."""
    time: float
    """Seconds since the first frame."""
    inferred: bool
    """False if the detections are carried over from an earlier frame."""
    pixels: Array = field(repr=False, compare=False)
    """RGB [H,W,3], upright, with nothing drawn on it."""
    lines: Mapping[str, Mapping[str, Mapping[str, int]]] = field(default_factory=dict, hash=False)
    """Crossings so far, by line, then `in` or `out`, then label."""
    zones: Mapping[str, Mapping[str, int]] = field(default_factory=dict, hash=False)
    """The objects of this frame, by zone, then label."""
    dwell: Mapping[str, Mapping[str, Dwell]] = field(default_factory=dict, hash=False)
    """Visits so far, by zone, then label."""

    @property
    def counts(self) -> dict[str, int]:
        """How many detections each label has."""
        return dict(Counter(found.label for found in self.detections))

    def record(self) -> dict[str, Any]:
        """For a line of JSON."""
        names = ("frame", "time", "width", "height", "inferred", "detections", "counts")
        optional = [name for name in ("crops_truncated", "lines", "zones") if getattr(self, name)]
        return {name: getattr(self, name) for name in (*names, *optional)}
