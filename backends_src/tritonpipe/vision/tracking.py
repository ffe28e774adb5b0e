"""Follows detections from frame to frame, from their boxes, scores and labels alone."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from tritonpipe.contract.results import Detection, Detections
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput
from tritonpipe.vision.motion import BoxFilter, cxcywh_to_xyxy, xyxy_to_cxcywh
from tritonpipe.vision.nms import iou


@dataclass
class _Track:
    label: str
    class_id: int
    id: int | None = None
    unseen: float = 0
    votes: dict[tuple[str, int], float] = field(default_factory=lambda: defaultdict(float))

    def see(self, detection: Detection) -> None:
        self.unseen = 0
        self.votes[detection.label, detection.class_id] += detection.score
        self.label, self.class_id = max(self.votes, key=self.votes.__getitem__)


class Tracker:
    """Gives each object in a video an id that it keeps from frame to frame."""

    def __init__(self, fps: float = 30, *, max_age: float = 2.0, start_score: float = 0.5) -> None:
        if not 0 < fps < math.inf:
            raise InvalidInput(f"fps must be above 0, not {fps}")
        self.fps, self.max_age, self.start_score = fps, max_age, start_score
        self.min_score = min(0.1, start_score)
        self._tracks: list[_Track] = []
        self._filter = BoxFilter()
        self._last_id = 0
        self._first = True

    @property
    def alive(self) -> frozenset[int]:
        return frozenset(track.id for track in self._tracks if track.id)

    def update(self, detections: Detections, elapsed: float | None = None) -> Detections:
        elapsed = 1 / self.fps if elapsed is None else elapsed
        if not elapsed >= 0:
            raise InvalidInput(f"elapsed must be 0 seconds or more, not {elapsed}")
        lost = np.array([track.unseen > 0 for track in self._tracks], bool)
        self._filter.predict(min(elapsed, self.max_age), lost)
        for track in self._tracks:
            track.unseen += elapsed
        self._keep([track.unseen <= self.max_age for track in self._tracks])

        found = [item for item in detections.detections if item.score >= self.min_score]
        boxes = np.array([item.box for item in found], float).reshape(-1, 4)
        scores = np.array([item.score for item in found])
        overlap = iou(cxcywh_to_xyxy(self._filter.boxes), boxes)
        strong = scores >= self.start_score
        owners: dict[int, int] = {}
        for wanted, least in ((strong, 0.2), (~strong, 0.5)):
            gain = np.where(wanted, overlap - least, 0)
            gain[list(owners.values())] = 0
            rows, columns = _assign(gain)
            self._filter.correct(rows, xyxy_to_cxcywh(boxes[columns]), np.ones(len(rows)))
            owners.update(zip(columns.tolist(), rows.tolist(), strict=True))
        known = len(self._tracks)
        new = [column for column in np.flatnonzero(strong).tolist() if column not in owners]
        self._filter.add(xyxy_to_cxcywh(boxes[new]))
        for column in new:
            owners[column] = len(self._tracks)
            self._tracks.append(_Track(found[column].label, found[column].class_id))

        tracked = []
        for column, row in sorted(owners.items()):
            track = self._tracks[row]
            track.see(found[column])
            if track.id is None and (row < known or self._first):
                track.id = self._last_id = self._last_id + 1
            if track.id:
                item = found[column]
                tracked.append(
                    replace(item, label=track.label, class_id=track.class_id, track_id=track.id)
                )
        self._keep([bool(track.id) or not track.unseen for track in self._tracks])
        self._first = False
        return replace(detections, detections=tuple(tracked)).attach(detections.outputs)

    def _keep(self, stays: list[bool]) -> None:
        self._tracks = [track for track, stay in zip(self._tracks, stays, strict=True) if stay]
        self._filter.keep(np.array(stays, bool))


def _assign(gain: Array) -> tuple[Array, Array]:
    """The rows and columns of the one-to-one pairs whose positive gains have the largest sum."""
    from scipy.optimize import linear_sum_assignment  # Slow to import, and no stage needs it.

    rows, columns = linear_sum_assignment(np.maximum(gain, 0), maximize=True)
    good = gain[rows, columns] > 0
    return rows[good], columns[good]
