"""Draws trails, lines and zones, with their counts."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from tritonpipe.contract.tensors import Array
from tritonpipe.video.job import VideoFrame
from tritonpipe.vision.counting import ObjectCounter
from tritonpipe.vision.drawing import Colour, colour, draw_text
from tritonpipe.vision.regions import Line, Point

LINE_COLOUR, ZONE_COLOUR = (255, 220, 0), (0, 220, 255)


class Overlay:
    def __init__(self, counter: ObjectCounter) -> None:
        self._counter, size = counter, counter.size
        self._thickness = max(2, round(max(size) / 400))
        self._lines = {name: line.within(size) or line for name, line in counter.lines.items()}
        self._zone_captions: dict[str, Point] = {}
        for name, zone in counter.zones.items():
            # Its first pixel is in both the zone and the picture, whatever its shape.
            y, x = divmod(int(zone.mask(size).argmax()), size.width)
            self._zone_captions[name] = Point(x, y)

    def draw(self, canvas: Array, frame: VideoFrame) -> None:
        for found in frame.detections:
            self._path(canvas, self._counter.trail(found), colour(found.class_id))
        for zone in self._counter.zones.values():
            self._path(canvas, [*zone.corners, zone.corners[0]], ZONE_COLOUR)
        for line in self._lines.values():
            self._path(canvas, [line.start, line.end], LINE_COLOUR)
            self._path(canvas, self._arrow(line), LINE_COLOUR)

        for name, place in self._zone_captions.items():
            self._text(canvas, f"{name}: {sum(frame.zones[name].values())}", place, ZONE_COLOUR)
        for index, (name, line) in enumerate(self._lines.items()):
            totals = (f"{way} {sum(counts.values())}" for way, counts in frame.lines[name].items())
            # Each at another place along its line, so that parallel lines' captions don't overlap.
            place = _along(line, (index + 1) / (len(self._lines) + 1))
            self._text(canvas, f"{name}: {', '.join(totals)}", place, LINE_COLOUR)

    def _arrow(self, line: Line) -> list[Point]:
        """A chevron near the line's start that points the way of `in`."""
        (x, y), length = _along(line, 0.15), math.dist(line.start, line.end)
        dx, dy = np.subtract(line.end, line.start) * 5 * self._thickness / length
        return [Point(x - dx, y - dy), Point(x - 2 * dy, y + 2 * dx), Point(x + dx, y + dy)]

    def _path(self, canvas: Array, points: Sequence[Point], ink: Colour) -> None:
        cv2.polylines(canvas, [self._on(canvas, points)], False, ink, self._thickness, cv2.LINE_AA)

    def _text(self, canvas: Array, text: str, place: Point, background: Colour) -> None:
        [[x, y]] = self._on(canvas, [place]).tolist()
        draw_text(canvas, text, x, y, background)

    def _on(self, canvas: Array, points: Sequence[Point]) -> Array:
        """Pixels [N,2] of the canvas, which differs from the counter's size if the video's does."""
        scale = np.divide(canvas.shape[:2], self._counter.size)[::-1]
        pixels: Array = (np.reshape(points, (-1, 2)) * scale).round().astype(np.int32)
        return pixels


def _along(line: Line, fraction: float) -> Point:
    (x1, y1), (x2, y2) = line.start, line.end
    return Point(x1 + (x2 - x1) * fraction, y1 + (y2 - y1) * fraction)
