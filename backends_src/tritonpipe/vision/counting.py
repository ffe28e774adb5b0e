"""Counts the tracked objects that cross lines, and times their visits to zones."""

import math
from collections import Counter, deque
from collections.abc import Mapping, Set
from dataclasses import dataclass, field

from tritonpipe.contract.results import Detection, Detections
from tritonpipe.vision.framing import Size
from tritonpipe.vision.regions import Line, Point, Zone, check_fit

_MARGIN = 0.1
"""An object this near to a line is on neither side, in sizes of its box (√area)."""
_MIN_TRAVEL = 0.5
"""How far an object must move across a line to be counted, in sizes of its box."""
_MIN_SLANTED_TRAVEL = 1.0
"""Or how far it must move in any direction, for a path at a shallow angle to the line."""
_JUMP, _JUMP_SECONDS = 0.2, 0.5
"""A lower edge that jumps by this share of the box's height, as when legs are hidden, is believed
only after this time."""
_LEAVE_SECONDS = 1.0
"""An object that is back in a zone within this time is still on the same visit."""
_TRAIL_POINTS = 50


@dataclass(frozen=True)
class Dwell:
    """Visits to a zone, with their times in seconds of video."""

    visits: int = 0
    total: float = 0.0
    longest: float = 0.0

    @property
    def mean(self) -> float:
        return self.total / self.visits if self.visits else 0.0

    def with_visit(self, seconds: float) -> "Dwell":
        return Dwell(self.visits + 1, self.total + seconds, max(self.longest, seconds))


class _LineState:
    """Which side of one line one object is on, with hysteresis against a box that jitters."""

    def __init__(self, line: Line) -> None:
        self._line = line
        self._last: Point | None = None
        self._on_right: bool | None = None
        self._farthest = 0.0
        """How far from the line the object has been since it came to this side."""
        self._last_on_side = line.start
        self._between_ends = False
        """Whether its latest step over the endless line passed between the line's ends."""

    def move(self, place: Point, box_size: float, *, cut_off: bool) -> str | None:
        """`in` or `out`, if this step completes a crossing.

        A box that is `cut_off` by the picture's lower edge ends just past the last row of pixels,
        and can get no farther from a line.
        """
        line, last = self._line, self._last
        if not (offset := line.offset(place)):
            return None
        self._last = place
        if last and line.separates(last, place):
            start, end = map(Line(last, place).offset, (line.start, line.end))
            self._between_ends = start * end <= 0 or (cut_off and min(abs(start), abs(end)) <= 1)

        if abs(offset) < _MARGIN * box_size and not cut_off:
            return None
        if self._on_right in (None, offset > 0):
            self._on_right, self._farthest = offset > 0, max(self._farthest, abs(offset))
            self._last_on_side = place
        elif (
            self._farthest + abs(offset) >= _MIN_TRAVEL * box_size
            or math.dist(self._last_on_side, place) >= _MIN_SLANTED_TRAVEL * box_size
        ):
            self._on_right, self._farthest, self._last_on_side = offset > 0, abs(offset), place
            if self._between_ends:
                return "in" if self._on_right else "out"
        return None


@dataclass
class _Visit:
    until: float
    """When the last frame that showed the object inside ended."""
    seconds: float = 0.0
    inside: bool = True


@dataclass
class _Object:
    """What is remembered of one track."""

    label: str
    trail: deque[Point] = field(default_factory=lambda: deque(maxlen=_TRAIL_POINTS))
    lines: dict[str, _LineState] = field(default_factory=dict)
    visits: dict[str, _Visit] = field(default_factory=dict)
    believed: tuple[float, float, float] = (0, 0, -math.inf)
    """The top, the bottom and the time of its latest box whose lower edge did not jump."""

    def believes(self, top: float, bottom: float, time: float) -> bool:
        last_top, last_bottom, then = self.believed
        # A box that grows out of the picture's upper edge is only coming into view.
        jump = abs(bottom - last_bottom) - abs(top - last_top) if min(top, last_top) > 1 else 0
        if jump > _JUMP * (last_bottom - last_top) and time - then < _JUMP_SECONDS:
            return False
        self.believed = top, bottom, time
        return True


class ObjectCounter:
    """Takes each frame's tracked detections. Call `keep_only` as tracks end."""

    def __init__(self, lines: Mapping[str, Line], zones: Mapping[str, Zone], size: Size) -> None:
        """Lines and zones are in pixels of a frame of `size`, and scale with any other frame."""
        self.lines, self.zones, self.size = lines, zones, size
        check_fit(lines, zones, size)
        self._objects: dict[int, _Object] = {}
        self._crossings = {name: {"in": Counter[str](), "out": Counter[str]()} for name in lines}
        self._present = {name: Counter[str]() for name in zones}
        self._ended_visits: dict[str, dict[str, Dwell]] = {name: {} for name in zones}

    def update(self, tracked: Detections, time: float, duration: float) -> None:
        """Count a frame that is shown at `time` for `duration`, both in seconds."""
        self._present = {name: Counter() for name in self.zones}
        x_scale, y_scale = self.size.width / tracked.width, self.size.height / tracked.height
        for found in tracked.detections:
            if found.track_id is None:
                continue
            if (item := self._objects.get(found.track_id)) is None:
                item = self._objects[found.track_id] = _Object(found.label)
            x1, y1, x2, y2 = found.box
            place = Point((x1 + x2) / 2 * x_scale, y2 * y_scale)
            item.label = found.label
            item.trail.append(place)
            if item.believes(y1 * y_scale, place.y, time):
                self._cross(item, place, math.sqrt(abs((x2 - x1) * x_scale * (y2 - y1) * y_scale)))
            self._visit(item, place, time, duration)

    def keep_only(self, track_ids: Set[int]) -> None:
        """Forget every other track, and end its visits."""
        for track_id in self._objects.keys() - track_ids:
            item = self._objects.pop(track_id)
            for name in list(item.visits):
                self._end_visit(item, name)

    def break_paths(self) -> None:
        """After a gap in the video, so that a step across the gap is not taken for a crossing."""
        for item in self._objects.values():
            item.lines.clear()
            item.trail.clear()

    def crossings(self) -> dict[str, dict[str, dict[str, int]]]:
        """Running totals, by line, direction and label."""
        return {
            name: {direction: dict(counts) for direction, counts in directions.items()}
            for name, directions in self._crossings.items()
        }

    def occupancy(self) -> dict[str, dict[str, int]]:
        """How many objects the latest frame has, by zone and label."""
        return {name: dict(counts) for name, counts in self._present.items()}

    def dwell(self) -> dict[str, dict[str, Dwell]]:
        """By zone and label. Visits that are still going on count with their time so far."""
        totals = {name: dict(by_label) for name, by_label in self._ended_visits.items()}
        for item in self._objects.values():
            for name, visit in item.visits.items():
                _add_visit(totals[name], item.label, visit)
        return totals

    def trail(self, found: Detection) -> list[Point]:
        """The latest places of a detection of the latest frame, oldest first."""
        return [] if found.track_id is None else list(self._objects[found.track_id].trail)

    def _cross(self, item: _Object, place: Point, box_size: float) -> None:
        cut_off = place.y >= self.size.height - 1
        for name, line in self.lines.items():
            state = item.lines.setdefault(name, _LineState(line))
            if direction := state.move(place, box_size, cut_off=cut_off):
                self._crossings[name][direction][item.label] += 1

    def _visit(self, item: _Object, place: Point, time: float, duration: float) -> None:
        # A box that the picture's edge cuts off ends just past the last row of pixels.
        place = Point(place.x, min(place.y, self.size.height - 1))
        for name, zone in self.zones.items():
            visit = item.visits.get(name)
            if visit and not visit.inside and time - visit.until > _LEAVE_SECONDS:
                self._end_visit(item, name)
            if zone.contains(place):
                self._present[name][item.label] += 1
                visit = item.visits.setdefault(name, _Visit(until=time))
                # Inside both before and after frames that missed it, it was inside all along.
                visit.seconds += duration + (time - visit.until if visit.inside else 0)
                visit.until, visit.inside = time + duration, True
            elif visit:
                visit.inside = False

    def _end_visit(self, item: _Object, zone: str) -> None:
        _add_visit(self._ended_visits[zone], item.label, item.visits.pop(zone))


def _add_visit(by_label: dict[str, Dwell], label: str, visit: _Visit) -> None:
    by_label[label] = by_label.get(label, Dwell()).with_visit(visit.seconds)
