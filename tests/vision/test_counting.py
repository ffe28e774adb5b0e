"""Paths whose crossings and times are known by arithmetic. Boxes are 40x90, of size 60."""

import math
import pickle

import pytest

from tritonpipe import Detection, Detections, InvalidInput
from tritonpipe.vision.counting import ObjectCounter
from tritonpipe.vision.framing import Size
from tritonpipe.vision.regions import Line, Zone

SIZE = Size(480, 640)
UP = (300, 400, 300, 100)
"""A walker who goes up the picture has the picture's right on their right."""
U_SHAPE = (100, 100, 200, 100, 200, 300, 400, 300, 400, 100, 500, 100, 500, 400, 100, 400)


def frame(*places, first_id=1):
    found = [
        Detection("person", 0, 0.9, (x - 20, y - 90, x + 20, y), track_id=track_id)
        for track_id, (x, y) in enumerate(places, first_id)
    ]
    return Detections(SIZE.width, SIZE.height, tuple(found))


def walked(path, line=UP, zone=U_SHAPE):
    """Ten frames a second. None is a frame that misses the object."""
    counter = ObjectCounter({"l": Line.of(line)}, {"z": Zone.of(zone)}, SIZE)
    for number, place in enumerate(path):
        counter.update(frame(place) if place else frame(), number / 10, 0.1)
    return counter


def in_and_out(counter):
    return tuple(sum(counter.crossings()["l"][way].values()) for way in ("in", "out"))


def along(*xs, y=200):
    return [(x, y) for x in xs]


@pytest.mark.parametrize(
    ("line", "left", "right"),
    [
        (UP, (200, 200), (400, 200)),
        ((300, 100, 300, 400), (400, 200), (200, 200)),
        ((100, 200, 500, 200), (300, 100), (300, 300)),
        ((100, 100, 400, 400), (300, 200), (200, 300)),
        ((0, 477, 640, 477), (300, 400), (300, 480)),
    ],
)
def test_in_is_from_the_walkers_left_to_their_right(line, left, right):
    assert walked([left, right], line).crossings() == {"l": {"in": {"person": 1}, "out": {}}}
    assert walked([right, left], line).crossings() == {"l": {"in": {}, "out": {"person": 1}}}


PATHS = {
    "steps exactly on it": (along(200, 300, 300, 400), (1, 0)),
    "creeps": (along(*range(250, 350)), (1, 0)),
    "lingers and goes on": (along(200, *[288, 312] * 50, 400), (1, 0)),
    "touches it and turns back": (along(200, *[297, 303] * 50, 200), (0, 0)),
    "is parked on it": (along(*[288, 312] * 50), (0, 0)),
    "returns, twice": (along(200, 400, 200, 400, 200), (2, 2)),
    "is hidden as it crosses": ([(250, 200), None, None, (350, 200)], (1, 0)),
    "passes one end": (along(200, 400, y=99), (0, 0)),
    "passes the other end": (along(200, 400, y=401), (0, 0)),
    "cuts the corner outside": ([(200, 380), (400, 470)], (0, 0)),
    "cuts the corner inside": ([(200, 300), (400, 470)], (1, 0)),
    "circles one end": ((along(200, 400) + along(400, 200, y=450)) * 2, (2, 0)),
    "crosses at a shallow angle": ([(290 + n / 10, 150 + n) for n in range(200)], (1, 0)),
    "walks along it, swaying": ([(290 + n % 2 * 20, 150 + n) for n in range(200)], (0, 0)),
    "slides off the end": ([(200, 200), (302, 200), (298, 300), (298, 450), (400, 450)], (0, 0)),
}


@pytest.mark.parametrize("name", PATHS)
def test_crossings_of_someone_who(name):
    path, expected = PATHS[name]
    assert in_and_out(walked(path)) == expected


def test_legs_that_are_hidden_for_a_moment_cross_nothing():
    counter = ObjectCounter({"l": Line.of((0, 200, 640, 200))}, {}, SIZE)
    for number, bottom in enumerate(([210] * 9 + [165] * 2) * 5):
        found = Detection("person", 0, 0.9, (280, 120, 320, bottom), track_id=1)
        counter.update(Detections(SIZE.width, SIZE.height, (found,)), number / 10, 0.1)
    assert in_and_out(counter) == (0, 0)


def test_a_box_cut_off_by_the_picture_crosses_a_line_that_ends_at_the_last_row():
    assert in_and_out(walked(along(200, 400, y=480), line=(300, 479, 300, 0))) == (1, 0)


def test_a_step_over_a_gap_is_no_crossing():
    counter = walked(along(200, 280))
    counter.break_paths()
    counter.update(frame((350, 200)), 1, 0.1)
    assert in_and_out(counter) == (0, 0)


def test_a_concave_zone_leaves_out_its_notch():
    counter = walked([])
    counter.update(frame((150, 200), (300, 200), (450, 200), (300, 300), (600, 50)), 0, 0.1)
    assert counter.occupancy() == {"z": {"person": 3}}


def test_a_box_cut_off_by_the_picture_is_in_a_zone_that_ends_at_the_last_row():
    counter = walked([(300, 480)], zone=(0, 0, 639, 0, 639, 479, 0, 479, 0, 0))
    assert counter.occupancy() == {"z": {"person": 1}}


INSIDE, OUTSIDE = [(150, 200)], [(50, 200)]


@pytest.mark.parametrize(
    ("path", "visits", "total", "longest"),
    [
        (OUTSIDE * 5 + INSIDE * 20 + OUTSIDE * 30, 1, 2, 2),
        (INSIDE * 20 + OUTSIDE * 30 + INSIDE * 5, 2, 2.5, 2),
        ((INSIDE + OUTSIDE) * 20, 1, 2, 2),
        (INSIDE * 5 + [None] * 15 + INSIDE * 5 + [None] * 9, 1, 2.5, 2.5),
    ],
)
def test_dwell_is_the_time_spent_inside(path, visits, total, longest):
    counter = walked(path)
    while_alive = counter.dwell()
    counter.keep_only(set())
    assert counter.dwell() == while_alive
    dwell = while_alive["z"]["person"]
    expected = (visits, total, longest, total / visits)
    assert (dwell.visits, dwell.total, dwell.longest, dwell.mean) == pytest.approx(expected)


def test_memory_stays_flat_as_objects_come_and_go_or_stay():
    counter, sizes = walked([]), []
    for track_id in range(2, 1002):
        counter.update(frame((150, 200)), track_id, 0.1)
        for x in (150, 450):
            counter.update(frame((x, 200), first_id=track_id), track_id, 0.1)
        counter.keep_only({1})
        if track_id in (301, 1001):
            sizes.append(len(pickle.dumps(counter)))
    assert sizes[0] == sizes[1]
    assert in_and_out(counter) == (1000, 0)


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"line": (1, 2, 3)}, "expected 4 numbers"),
        ({"line": (5, 5, 5, 5)}, "the same point"),
        ({"line": (5, 5, math.nan, 9)}, "expected numbers from"),
        ({"line": (5, 5, 1e30, 9)}, "expected numbers from"),
        ({"line": (0.5, 0, 0.5, 1)}, "not fractions"),
        ({"line": (700, 0, 700, 480)}, 'line "l": it is outside the 640x480 picture'),
        ({"line": (300, 500, 300, 900)}, "outside"),
        ({"line": (0, 0, 0, 480)}, "along its edge"),
        ({"zone": (0, 0, 9, 9)}, "3 to 500 corners"),
        ({"zone": (0, 0, 9, 9, 5, 0, 7)}, "got 7 numbers"),
        ({"zone": (0, 0, 9, 9, 20, 20)}, "no area"),
        ({"zone": (5, 5) * 3}, "no area"),
        ({"zone": (0, 0, 90, 0, 0, 90, 90, 90)}, "edges cross"),
        ({"zone": (700, 0, 800, 0, 800, 90)}, 'zone "z": it is outside'),
    ],
)
def test_a_line_or_zone_that_could_count_nothing_is_refused(keys, problem):
    with pytest.raises(InvalidInput, match=problem):
        walked([], **keys)


def test_a_line_and_a_zone_may_reach_past_the_picture():
    counter = walked(along(200, 400), (300, 900, 300, -900), (-9, -9, 900, -9, 900, 900, -9, 900))
    assert (in_and_out(counter), counter.occupancy()) == ((1, 0), {"z": {"person": 1}})
