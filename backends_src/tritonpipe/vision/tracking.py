"""Follows detections from frame to frame, from their boxes, scores and labels alone."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tritonpipe.contract.results import Detection, Detections
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput
from tritonpipe.vision.association import assign, buffered_iou, camera_shift
from tritonpipe.vision.motion import BoxFilter, xyxy_to_cxcywh
from tritonpipe.vision.nms import iou

# Scores. A strong detection can start a track or find a lost one; a weak one only continues one.
_MIN_SCORE = 0.1
_STRONG_SHARE = 0.7
"""Detectors' scores differ in scale, so strong is this share of the label's best recent score."""
_STRONG_FLOOR, _STRONG_CEILING = 0.35, 0.6
"""The ceiling keeps one near object from hiding the distant ones of its label."""
_BEST_SCORE_SECONDS = 60.0
"""The time constant with which a best score fades."""
_WEAK_SECONDS = 0.2
"""A track that has been lost for longer needs a strong detection."""
_WEAK_DOUBT = 3.0
"""The error of a box grows as its score falls: by this many times the usual, at a score of 0."""

# The least overlap of a track with its detection, and what is taken off it to rank the pairs.
_STRONG_OVERLAP, _RELABELLED_OVERLAP, _WEAK_OVERLAP = 0.25, 0.35, 0.55
_SCORE_CHANGE_COST, _LOST_COST, _UNCONFIRMED_COST, _RELABEL_COST = 0.3, 0.1, 0.1, 0.2
_MAX_BUFFER = 0.3
"""Boxes are compared with a margin of the prediction's uncertainty, up to this share of a side."""

_DUPLICATE_IOU = 0.8
"""Boxes that overlap more are one object, as when NMS by class leaves both a car and a truck."""
_START_IOU, _START_IOU_OTHER_LABEL = 0.5, 0.7
"""A box that overlaps a tracked one more starts no track."""
_PEOPLE = frozenset({"person", "pedestrian", "rider"})
"""People fill the box of what they ride or sit on, so these labels never merge with others."""
_SPARSE_SECONDS = 0.15
"""A track gets its id at its second sighting, or at its first if frames are further apart."""
_MAX_COORDINATE, _MIN_SIDE = 1e9, 1e-9


@dataclass(slots=True)
class _Track:
    label: str
    class_id: int
    id: int | None = None
    """None until the track is confirmed."""
    score: float = 0
    lost: bool = False
    unseen: float = 0
    """Seconds since its last detection."""
    votes: dict[tuple[str, int], float] = field(default_factory=lambda: defaultdict(float))

    def see(self, detection: Detection) -> None:
        self.score, self.unseen, self.lost = detection.score, 0, False
        name = detection.label, detection.class_id
        self.votes[name] += detection.score
        # A label needs a clear lead, so that two of about equal weight don't alternate.
        if self.votes[name] > 1.5 * self.votes[self.label, self.class_id] + 1:
            self.label, self.class_id = name


@dataclass(frozen=True)
class _Candidates:
    """The usable detections of one frame, and their parts as arrays."""

    items: list[Detection]
    xyxy: Array
    cxcywh: Array
    scores: Array
    labels: Array
    people: Array

    @classmethod
    def of(cls, items: list[Detection]) -> Self:
        boxes = np.array([item.box for item in items], float).reshape(-1, 4)
        scores = np.array([item.score for item in items], float)
        labels = np.array([item.label for item in items], str)
        people = np.array([item.label.lower() in _PEOPLE for item in items], bool)
        return cls(items, boxes, xyxy_to_cxcywh(boxes), scores, labels, people)


class Tracker:
    """Gives each object in a video an id that it keeps from frame to frame.

    `fps` is how often `update` is called, in the video's time. A track that has no detection is
    kept for `max_age` seconds. `start_score` is the score that starts a track; by default it
    follows the detector's own scores. Use one tracker for each video, from one thread at a time.
    """

    def __init__(
        self, fps: float = 30, *, max_age: float = 2.0, start_score: float | None = None
    ) -> None:
        if not 0 < fps < math.inf:
            raise InvalidInput(f"fps must be a finite number above 0, not {fps}")
        if not 0 <= max_age < math.inf:
            raise InvalidInput(f"max_age must be a finite number of seconds from 0, not {max_age}")
        if start_score is not None and not 0 <= start_score <= 1:
            raise InvalidInput(f"start_score must be from 0 to 1, not {start_score}")
        self.fps, self.max_age, self.start_score = fps, max_age, start_score
        self._tracks: list[_Track] = []
        self._filter = BoxFilter()  # It has a row for each of the tracks.
        self._best_scores: dict[str, float] = {}
        self._last_id = 0
        self._first_frame = True

    @property
    def min_score(self) -> float:
        """The lowest score that is of use: ask the server for this `score_threshold`."""
        return _MIN_SCORE if self.start_score is None else min(_MIN_SCORE, self.start_score)

    @property
    def alive(self) -> frozenset[int]:
        """The ids given so far that `update` may still return. No other ever comes back."""
        return frozenset(track.id for track in self._tracks if track.id)

    def update(self, detections: Detections, elapsed: float | None = None) -> Detections:
        """Those of the next frame's `detections` that belong to a track, in their given order.

        Each has its `track_id`, and the label and class id that its track has mostly had. `elapsed`
        is the seconds since the last call, if not 1 / fps; infinity ends every track.
        """
        if not isinstance(detections, Detections):
            raise InvalidInput(f"update takes a Detections, not {type(detections).__name__}")
        elapsed = 1 / self.fps if elapsed is None else elapsed
        if not elapsed >= 0:
            raise InvalidInput(f"elapsed must be 0 seconds or more, not {elapsed}")
        self._advance(elapsed)
        frame = _usable(detections, self.min_score)
        strong = self._strong(frame, elapsed)

        matched = self._match(frame, strong, elapsed)
        for track in self._tracks:
            track.lost = True  # Until it sees its detection, below.
        owners = matched | self._start(frame, strong, list(matched))
        at_once = self._first_frame or elapsed > _SPARSE_SECONDS
        tracked = []
        for column, track in sorted(owners.items()):
            item = frame.items[column]
            track.see(item)
            if track.id is None and strong[column] and (at_once or column in matched):
                track.id = self._last_id = self._last_id + 1
            if track.id:
                tracked.append(
                    replace(item, label=track.label, class_id=track.class_id, track_id=track.id)
                )
        self._keep([track.id is not None or not track.lost for track in self._tracks])
        self._first_frame = False
        return replace(detections, detections=tuple(tracked)).attach(detections.outputs)

    def _advance(self, seconds: float) -> None:
        for track in self._tracks:
            track.unseen += seconds
        longest = self.max_age + 1.001 / self.fps  # One frame's time passes without any miss.
        self._keep([track.unseen <= longest for track in self._tracks])
        if self._tracks:
            self._filter.predict(seconds, np.array([track.lost for track in self._tracks]))

    def _keep(self, stays: list[bool]) -> None:
        if not all(stays):
            self._tracks = [track for track, stay in zip(self._tracks, stays, strict=True) if stay]
            self._filter.keep(np.array(stays))

    def _strong(self, frame: _Candidates, elapsed: float) -> Array:
        if self.start_score is not None:
            return frame.scores >= self.start_score
        fading = math.exp(-elapsed / _BEST_SCORE_SECONDS)
        best = {
            label: score * fading
            for label, score in self._best_scores.items()
            if score > _STRONG_FLOOR
        }
        for item in frame.items:
            if item.score > best.get(item.label, 0):
                best[item.label] = min(item.score, 1)
        self._best_scores = best
        least = {
            label: min(max(_STRONG_SHARE * score, _STRONG_FLOOR), _STRONG_CEILING)
            for label, score in best.items()
        }
        return np.array([item.score >= least[item.label] for item in frame.items], bool)

    def _match(self, frame: _Candidates, strong: Array, elapsed: float) -> dict[int, _Track]:
        """The track of each detection that has one. Strong detections choose first (ByteTrack)."""
        tracks = self._tracks
        if not tracks or not frame.items:
            return {}
        scores, unseen, lost, unconfirmed = np.array(
            [(track.score, track.unseen, track.lost, track.id is None) for track in tracks], float
        ).T
        witnesses = self._filter.boxes[lost + unconfirmed == 0]
        if (offset := camera_shift(witnesses, frame.cxcywh[strong])) is not None:
            self._filter.shift(offset, elapsed)

        buffers = np.minimum(self._filter.spread[:, :2], _MAX_BUFFER)
        overlap = buffered_iou(self._filter.boxes, frame.cxcywh, buffers)
        missed = np.maximum(unseen - elapsed, 0)
        costs = _LOST_COST * np.minimum(missed, 1) + _UNCONFIRMED_COST * unconfirmed
        gains = overlap - costs[:, None] - _SCORE_CHANGE_COST * abs(scores[:, None] - frame.scores)
        relabelled = np.array([track.label for track in tracks])[:, None] != frame.labels
        if relabelled.any():
            people = np.array([track.label.lower() in _PEOPLE for track in tracks])[:, None]
            overlap[(people != frame.people) | (relabelled & (overlap < _RELABELLED_OVERLAP))] = 0
            gains -= _RELABEL_COST * relabelled
        gains = np.maximum(gains, 1e-3 * overlap)  # Costs rank the pairs, but forbid none.

        rows, columns = assign(gains * ((overlap > _STRONG_OVERLAP) & strong))
        waiting = missed <= _WEAK_SECONDS
        waiting[rows] = False
        if waiting.any():
            more = assign(gains * ((overlap > _WEAK_OVERLAP) & ~strong & waiting[:, None]))
            rows, columns = np.concatenate([rows, more[0]]), np.concatenate([columns, more[1]])
        doubt = 1 + _WEAK_DOUBT * np.maximum(1 - frame.scores[columns], 0)
        self._filter.correct(rows, frame.cxcywh[columns], doubt)
        return dict(zip(columns.tolist(), [tracks[row] for row in rows.tolist()], strict=True))

    def _start(self, frame: _Candidates, strong: Array, matched: list[int]) -> dict[int, _Track]:
        """New tracks, for the unmatched detections that are not a second box on some object."""
        wanted = strong.copy()
        wanted[matched] = False
        if not wanted.any():
            return {}
        columns = np.flatnonzero(wanted)
        columns = columns[np.argsort(-frame.scores[columns], kind="stable")]
        same_label = frame.labels[columns, None] == frame.labels
        limit = np.where(same_label, _START_IOU, _START_IOU_OTHER_LABEL)
        clashes = iou(frame.xyxy[columns], frame.xyxy) > limit
        clashes &= frame.people[columns, None] == frame.people
        taken = np.zeros(len(wanted), bool)
        taken[matched] = True
        new = {}
        for column, clash in zip(columns.tolist(), clashes, strict=True):
            if not (clash & taken).any():
                taken[column] = True
                new[column] = _Track(frame.items[column].label, frame.items[column].class_id)
        self._tracks += new.values()
        self._filter.add(frame.cxcywh[list(new)])
        return new


def _usable(detections: Detections, min_score: float) -> _Candidates:
    """Leaves out low scores, duplicates, and boxes that are empty, inside out or not finite."""
    items = [
        item
        for item in detections.detections
        if min_score <= item.score < math.inf and _is_sound(*item.box)
    ]
    found = _Candidates.of(items)
    if len({item.label for item in items}) < 2:
        return found
    ranks = np.argsort(np.argsort(-found.scores, kind="stable"))
    rivals = (found.labels[:, None] != found.labels) & (found.people[:, None] == found.people)
    better = rivals & (ranks < ranks[:, None])
    beaten = (better & (iou(found.xyxy, found.xyxy) > _DUPLICATE_IOU)).any(axis=1)
    return _Candidates.of([items[n] for n in np.flatnonzero(~beaten)]) if beaten.any() else found


def _is_sound(x1: float, y1: float, x2: float, y2: float) -> bool:
    far = _MAX_COORDINATE
    return -far < x1 < x2 - _MIN_SIDE < far and -far < y1 < y2 - _MIN_SIDE < far
