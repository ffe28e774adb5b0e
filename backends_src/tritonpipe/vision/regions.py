"""The lines and zones that objects are counted at, in pixels of the picture as shown."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import cv2
import numpy as np

from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.vision.framing import Size

_MAX_COORDINATE = 100_000
_MAX_CORNERS = 500


class Point(NamedTuple):
    x: float
    y: float


@dataclass(frozen=True)
class Line:
    start: Point
    end: Point

    @classmethod
    def of(cls, coordinates: Sequence[float]) -> Self:
        """From x1, y1, x2, y2."""
        if len(coordinates) != 4:
            raise InvalidInput(f"expected 4 numbers, x1,y1,x2,y2; got {len(coordinates)}")
        start, end = _points(coordinates)
        if start == end:
            raise InvalidInput("its two ends are the same point")
        return cls(start, end)

    def offset(self, point: Point) -> float:
        """The distance from the endless line: positive on the right of a walk from start to end."""
        (x1, y1), (x2, y2) = self.start, self.end
        area = (x2 - x1) * (point.y - y1) - (y2 - y1) * (point.x - x1)
        return area / math.dist(self.start, self.end)

    def separates(self, first: Point, second: Point) -> bool:
        """Whether the points are on opposite sides of the endless line, and neither is on it."""
        return self.offset(first) * self.offset(second) < 0

    def within(self, size: Size) -> "Line | None":
        """The part that is in a picture, to the nearest pixel."""
        start, end = ((round(x), round(y)) for x, y in (self.start, self.end))
        inside, first, last = cv2.clipLine((0, 0, size.width, size.height), start, end)
        return Line(Point(*first), Point(*last)) if inside and first != last else None

    def check_fits(self, size: Size) -> None:
        corners = [Point(x, y) for x in (0, size.width) for y in (0, size.height)]
        divides = any(self.separates(*pair) for pair in combinations(corners, 2))
        if not divides or not self.within(size):
            raise InvalidInput(
                f"it is outside the {size} picture or along its edge, so nothing can cross it"
            )


@dataclass(frozen=True)
class Zone:
    """A polygon, which may be concave."""

    corners: tuple[Point, ...]

    @classmethod
    def of(cls, coordinates: Sequence[float]) -> Self:
        """From x1, y1, x2, y2, x3, y3, …; the first corner may be repeated at the end."""
        if len(coordinates) % 2 or not 6 <= len(coordinates) <= 2 * _MAX_CORNERS:
            raise InvalidInput(
                f"expected x,y for each of 3 to {_MAX_CORNERS} corners;"
                f" got {len(coordinates)} numbers"
            )
        given = _points(coordinates)
        zone = cls(tuple(point for i, point in enumerate(given) if point != given[i - 1]))
        edges = [Line(zone.corners[i - 1], corner) for i, corner in enumerate(zone.corners)]
        for one, other in combinations(edges, 2):
            if one.separates(other.start, other.end) and other.separates(one.start, one.end):
                raise InvalidInput("its edges cross; list the corners in order around the zone")
        if len(edges) < 3 or cv2.contourArea(zone.outline) < 1:
            raise InvalidInput("its corners enclose no area")
        return zone

    @cached_property
    def outline(self) -> Array:
        return np.array(self.corners, np.float32)

    def contains(self, point: Point) -> bool:
        """A point on an edge is inside."""
        return cv2.pointPolygonTest(self.outline, point, measureDist=False) >= 0

    def mask(self, size: Size) -> Array:
        """[H,W], 1 in the zone and 0 elsewhere."""
        mask = np.zeros(size, np.uint8)
        cv2.fillPoly(mask, [self.outline.round().astype(np.int32)], [1])
        return mask

    def check_fits(self, size: Size) -> None:
        if not self.mask(size).any():
            raise InvalidInput(f"it is outside the {size} picture")


def check_fit(lines: Mapping[str, Line], zones: Mapping[str, Zone], size: Size) -> None:
    """Refuse a line or a zone that could never count anything in a picture of this size."""
    for kind, regions in (("line", lines), ("zone", zones)):
        for name, region in regions.items():
            with blame(f'{kind} "{name}"'):
                region.check_fits(size)


def _points(coordinates: Sequence[float]) -> list[Point]:
    try:
        values = [float(value) for value in coordinates]
    except (TypeError, ValueError):
        raise InvalidInput("expected a flat list of numbers") from None
    if not all(abs(value) <= _MAX_COORDINATE for value in values):
        raise InvalidInput(f"expected numbers from -{_MAX_COORDINATE} to {_MAX_COORDINATE}")
    points = list(map(Point, values[::2], values[1::2]))
    if len(set(points)) > 1 and all(0 <= value <= 1 for value in values):
        raise InvalidInput("expected pixels, not fractions of the picture")
    return points
