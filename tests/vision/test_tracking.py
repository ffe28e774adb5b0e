"""Scenes whose true tracks are known by construction."""

import json
import math
import pickle
import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.support import ROOT
from tritonpipe import Detection, Detections, InvalidInput, Mask, Tracker
from tritonpipe.vision.association import buffered_iou
from tritonpipe.vision.motion import BoxFilter

CLASS_IDS = {"person": 0, "bicycle": 1, "car": 2, "truck": 7}


def thing(x, y=100, label="car", score=0.9, size=(60, 60)):
    return Detection(label, CLASS_IDS.get(label, 9), score, (x, y, x + size[0], y + size[1]))


def frame(*found):
    return Detections(1920, 1080, found)


def ids(tracker, *found, elapsed=None):
    return [item.track_id for item in tracker.update(frame(*found), elapsed).detections]


def test_objects_that_pass_each_other_keep_their_ids():
    tracker = Tracker()
    for step in range(60):
        assert ids(tracker, thing(10 * step), thing(600 - 10 * step, 110)) == [1, 2]


def test_a_detection_comes_back_whole_and_in_its_place():
    mask = Mask.from_dict({"size": [2, 2], "counts": "04"})
    first = replace(thing(0, score=0.8), mask=mask, attributes={"kind": {"embedding": [1.0]}})
    given = frame(first, thing(200, score=0.2), thing(400)).attach({"plates": ["A1"]})
    tracked = Tracker().update(given)
    assert tracked == frame(replace(first, track_id=1), replace(thing(400), track_id=2))
    assert tracked.outputs == {"plates": ["A1"]}


def test_a_box_that_shows_for_one_frame_takes_no_id():
    tracker = Tracker()
    assert ids(tracker) == ids(tracker, thing(0)) == ids(tracker, thing(500)) == []
    assert ids(tracker, thing(500)) == [1]


def test_a_low_score_continues_a_track_but_starts_none():
    tracker = Tracker()
    ids(tracker, thing(0))
    for step in range(30):
        assert ids(tracker, thing(step, score=tracker.min_score), thing(500, score=0.3)) == [1]


@pytest.mark.parametrize(("real", "false"), [(0.45, 0.25), (0.9, 0.5), (0.999, 0.59)])
def test_the_score_that_starts_a_track_follows_the_detector(real, false):
    tracker = Tracker()
    for _ in range(5):
        assert ids(tracker, thing(0, score=real), thing(500, score=false)) == [1]


def test_a_class_with_high_scores_does_not_hide_one_with_low_scores():
    assert ids(Tracker(), thing(0, score=0.99), thing(500, label="bicycle", score=0.5)) == [1, 2]


def test_a_given_start_score_is_taken_as_it_is():
    tracker = Tracker(start_score=0.05)
    assert tracker.min_score == 0.05
    assert ids(tracker, thing(0), thing(200, score=0.05), thing(400, score=0.04)) == [1, 2]
    assert ids(Tracker(start_score=0.95), thing(0)) == []


@pytest.mark.parametrize("fps", [5, 30, 120])
@pytest.mark.parametrize(("hidden", "expected"), [(0.8, 1), (1.4, 2)])
def test_a_lost_track_lasts_for_seconds_at_any_frame_rate(fps, hidden, expected):
    tracker = Tracker(fps, max_age=1)
    for step in range(4 * fps):
        time = step / fps
        last = ids(tracker) if 1 <= time < 1 + hidden else ids(tracker, thing(100 * time))
    assert last == [expected]
    assert tracker.alive == {expected}


@pytest.mark.parametrize("count", [1, 5])
def test_elapsed_time_carries_tracks_over_dropped_frames(count):
    tracker, last = Tracker(30), -1
    for step in [*range(20), 35, 36, 60, 65]:  # 24 frames are four times a box's width.
        convoy = [thing(10 * step, 200 * row) for row in range(count)]
        assert ids(tracker, *convoy, elapsed=(step - last) / 30) == list(range(1, count + 1))
        last = step


@pytest.mark.parametrize("gap", [10, 1e300, math.inf])
def test_a_long_gap_ends_every_track_and_no_id_is_used_again(gap):
    tracker = Tracker()
    ids(tracker, thing(0))
    assert ids(tracker, thing(0), elapsed=gap) == [2]
    assert tracker.alive == {2}


def test_frames_further_apart_than_max_age_still_track():
    tracker = Tracker(fps=0.1)
    assert ids(tracker, thing(0)) == ids(tracker, thing(5)) == [1]


def test_a_jolt_of_the_camera_keeps_every_track_even_a_hidden_one():
    tracker, places = Tracker(), [0, 200, 450, 700]
    for _ in range(10):
        ids(tracker, *(thing(x, size=(30, 90)) for x in places))
    assert ids(tracker, *(thing(x + 35, size=(30, 90)) for x in places[:3])) == [1, 2, 3]
    assert ids(tracker, *(thing(x + 35, size=(30, 90)) for x in places)) == [1, 2, 3, 4]


def test_a_flickering_label_keeps_its_track_and_shows_one_label():
    tracker = Tracker()
    for step in range(40):
        found = thing(5 * step, label=("car", "truck")[step % 2], score=0.8 + step % 2 / 10)
        (item,) = tracker.update(frame(found)).detections
        assert (item.track_id, item.label, item.class_id) == (1, "car", 2)


def test_a_wrong_first_label_is_outvoted():
    tracker = Tracker()
    ids(tracker, thing(0, label="truck"))
    for _ in range(5):
        (item,) = tracker.update(frame(thing(0))).detections
    assert (item.track_id, item.label, item.class_id) == (1, "car", 2)


def test_a_car_and_a_truck_on_one_object_make_one_track():
    tracker = Tracker()
    for step in range(10):
        assert ids(tracker, thing(step), thing(step + 2 + step % 2 * 6, label="truck")) == [1]


@pytest.mark.parametrize(("upper", "lower", "drop"), [("person", "bicycle", 3), ("0", "1", 20)])
def test_a_rider_and_a_bicycle_keep_their_own_tracks(upper, lower, drop):
    tracker = Tracker()
    for step in range(30):
        pair = {1: thing(5 * step, 100, upper), 2: thing(5 * step, 100 + drop, lower)}
        pair.pop(step % 5, None)  # Each is missed now and then.
        assert ids(tracker, *pair.values()) == list(pair)


@pytest.mark.filterwarnings("error")
def test_boxes_and_scores_that_make_no_sense_are_left_out():
    boxes = [(5, 5, 5, 9), (9, 9, 5, 5), (0, 0, math.nan, 9), (-math.inf, 0, math.inf, 9)]
    boxes += [(0, 0, 1e300, 1e300), (0, 0, 1e-300, 1e-300)]
    bad = [replace(thing(0), box=box) for box in boxes]
    bad += [thing(300, score=math.nan), thing(400, score=math.inf)]
    tracker = Tracker()
    for elapsed in (None, 0, None):
        assert ids(tracker, *bad, thing(100), elapsed=elapsed) == [1]
    assert ids(tracker, *bad) == []


def test_a_thousand_objects_keep_their_ids():
    tracker = Tracker()
    for step in range(3):
        grid = [thing(n % 40 * 70 + 4 * step, n // 40 * 70) for n in range(1000)]
        assert ids(tracker, *grid) == list(range(1, 1001))


def test_memory_stays_flat_while_objects_and_labels_come_and_go():
    tracker, sizes = Tracker(fps=1), []
    for step in range(900):
        assert ids(tracker, thing(step // 3 % 10 * 200, label=f"{step // 3:03}")) == [step // 3 + 1]
        sizes.append(len(pickle.dumps(tracker)))
    assert max(sizes[600:]) < 1.05 * max(sizes[:300])
    assert tracker.alive == {299, 300}


@pytest.mark.parametrize(
    ("name", "value"),
    [("fps", 0), ("fps", math.nan), ("max_age", -1), ("max_age", math.inf), ("start_score", 2)],
)
def test_a_bad_setting_is_refused_by_name(name, value):
    with pytest.raises(InvalidInput, match=name):
        Tracker(**{name: value})


def test_a_bad_call_is_refused_and_changes_nothing():
    tracker = Tracker()
    for elapsed in (-1, math.nan):
        with pytest.raises(InvalidInput, match="elapsed"):
            tracker.update(frame(), elapsed)
    with pytest.raises(InvalidInput, match="Detections, not list"):
        tracker.update([thing(0)])
    assert ids(tracker, thing(0)) == [1]


def test_buffered_iou_by_arithmetic():
    box, others = np.array([[0.0, 0, 10, 10]]), np.array([[10.0, 0, 10, 10], [0, 0, 10, 5]])
    assert buffered_iou(box, others, np.zeros((1, 2)))[0] == pytest.approx([0, 1 / 2 * 1 / 2])
    assert buffered_iou(box, others, np.full((1, 2), 0.5))[0] == pytest.approx([1 / 3, 0.75**2])


def test_one_long_prediction_equals_many_short_ones():
    once, often, seen = BoxFilter(), BoxFilter(), np.array([False])
    for boxes, steps in ((once, 1), (often, 10)):
        boxes.add(np.array([[0.0, 0, 10, 10]]))
        for x in (4.0, 9.0):
            for _ in range(steps):
                boxes.predict(0.5 / steps, seen)
            boxes.correct(np.array([0]), np.array([[x, 0, 10, 10]]), np.ones(1))
    assert once.boxes == pytest.approx(often.boxes)
    assert once.spread == pytest.approx(often.spread)


def test_a_tracker_needs_no_torch_or_client_and_loads_scipy_late():
    heavy = ["scipy", "torch", "tritonclient"]
    code = f"import sys, tritonpipe; tritonpipe.Tracker(); print(sys.modules.keys() & {heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_example_follows_its_car_behind_the_shelter(capsys):
    runpy.run_path(str(ROOT / "examples" / "tracking" / "track.py"))
    seen = [line.split(": ")[1] for line in capsys.readouterr().out.splitlines()]
    assert seen == [*["person #1, car #2"] * 3, "person #1", *["person #1, car #2"] * 2]


@pytest.mark.slow
def test_hota_and_speed_on_mot17_beat_bot_sort(data):
    script, sequences = ROOT / "scripts" / "bench" / "tracking.py", data.glob("mot/MOT17-*")
    command = [sys.executable, script, *sequences, "--json", "--peers", "BoT-SORT"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 3:
        pytest.skip(f"needs TrackEval, in an environment of its own: {done.stderr[-300:]}")
    assert done.returncode == 0, done.stderr
    ours, peer = json.loads(done.stdout).values()
    assert ours["HOTA"] >= max(57.1, peer["HOTA"])
    assert ours["CPU ms a frame"] <= peer["CPU ms a frame"]


def test_a_distant_object_is_tracked_beside_a_near_one():
    assert ids(Tracker(), thing(0, score=0.99), thing(500, score=0.6)) == [1, 2]


def test_two_of_one_label_stay_two_whatever_else_is_in_view():
    tracker = Tracker()
    for gap in range(100, 0, -4):
        found = ids(tracker, thing(0), thing(gap, score=0.88), thing(900, label="truck"))
    assert found == [1, 2, 3]
