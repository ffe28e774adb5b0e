"""Tracking, counting and several sources, with a detector that finds a red rectangle."""

import json
import os
import threading
from contextlib import nullcontext
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.cameras import camera
from tests.support.videos import RATE, decoded, make, times_in
from tritonpipe import Client, Detection, Detections, InvalidInput
from tritonpipe.cli import main
from tritonpipe.video.detector import FrameDetector
from tritonpipe.video.job import VideoFrame, VideoJob
from tritonpipe.video.locations import locate
from tritonpipe.video.outputs import check_outputs, jobs_for
from tritonpipe.video.overlay import LINE_COLOUR, ZONE_COLOUR
from tritonpipe.video.parallel import run_all
from tritonpipe.video.tracks import SourceTracks
from tritonpipe.vision.drawing import colour
from tritonpipe.vision.framing import Size

DOOR, HALL = (160, 240, 160, 0), (199, 100, 320, 100, 320, 240, 199, 240)
RIGHTWARDS = range(20, 260, 4)
"""The left edges of a 40x80 rectangle. Its middle is in the hall for the last 20 frames."""


def clip(path, lefts=RIGHTWARDS):
    pictures = np.zeros((len(lefts), 240, 320, 3), np.uint8)
    for pixels, left in zip(pictures, lefts, strict=True):
        pixels[120:200, left : left + 40, 0] = 255
    path.parent.mkdir(exist_ok=True)
    return make(path, list(pictures), options={"preset": "ultrafast"})


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return clip(tmp_path_factory.mktemp("tracks") / "walk.mp4")


@pytest.fixture
def detector(monkeypatch):
    class Red:
        def __init__(self, client, model, options, size):
            Red.options, self.size = options, size

        def __call__(self, pixels):
            ys, xs = np.nonzero((pixels[..., 0] > 128) & (pixels[..., 1] < 100))
            box = tuple(map(float, (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1)))
            found = Red.describe(box)
            kept = (found,) if found.score >= (Red.options.get("score_threshold") or 0.5) else ()
            return Detections(self.size.width, self.size.height, kept)

        @staticmethod
        def describe(box):
            return Detection("car", 2, 0.9, box)

    monkeypatch.setattr("tritonpipe.video.pipeline.FrameDetector", Red)
    return Red


@pytest.fixture
def red(detector):
    with Client() as unconnected:
        yield unconnected


@pytest.fixture
def command(red, monkeypatch, capsys):
    """Runs `tritonpipe video` in this process, for its exit code, stdout and stderr."""
    monkeypatch.setattr("tritonpipe.cli.video.connect", lambda *given: nullcontext((red, "any")))
    monkeypatch.setattr("signal.signal", lambda *given: None)

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["tritonpipe", "video", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("every", [1, 4])
def test_an_object_keeps_its_id_and_is_counted_once(red, source, every):
    frames = list(red.video(source, every=every, lines={"door": DOOR}, zones={"hall": HALL}))
    assert {found.track_id for frame in frames for found in frame.detections} == {1}
    assert frames[25].record()["lines"] == {"door": {"in": {}, "out": {}}}
    assert frames[-1].record()["lines"] == {"door": {"in": {"car": 1}, "out": {}}}
    assert [frame.zones["hall"] for frame in frames] == [{}] * 40 + [{"car": 1}] * 20
    assert frames[-1].dwell["hall"]["car"].total == pytest.approx(20 / RATE)


def test_low_scores_and_a_flickering_label_keep_the_track(red, detector, source):
    def describe(box):
        kind = ("truck", 7) if box[0] > 100 and round(box[0] / 4) % 2 else ("car", 2)
        return Detection(*kind, 0.25 if 100 < box[0] < 180 else 0.9, box)

    detector.describe = describe
    frames = list(red.video(source, lines={"door": DOOR}, score_threshold=0.8))
    assert [found.track_id for frame in frames[5:] for found in frame.detections] == [1] * 55
    assert frames[-1].lines == {"door": {"in": {"car": 1}, "out": {}}}
    assert detector.options["top_k"] > 100


@pytest.mark.parametrize(("threshold", "tracked"), [(0.2, 1), (0.4, 0)])
def test_the_users_threshold_is_the_score_that_starts_a_track(
    red, detector, source, threshold, tracked
):
    detector.describe = lambda box: Detection("car", 2, 0.3, box)
    *_, last = red.video(source, track=True, limit=10, score_threshold=threshold, top_k=7)
    assert (len(last.detections), detector.options["top_k"]) == (tracked, 7)


def test_no_crossing_is_counted_over_a_reconnect(red, monkeypatch):
    def picture(number):
        left = 4 if live.lengths else 44
        pixels = np.zeros((96, 128, 3), np.uint8)
        pixels[40:72, left : left + 80, 0] = 255
        return pixels

    monkeypatch.setattr("tests.support.cameras.picture", picture)
    with camera("http", lengths=[10, None]) as live:
        frames = list(red.video(live.url, lines={"l": (64, 96, 64, 0)}, every=3, limit=20))
    assert [frame.detections[0].box[0] for frame in frames[::19]] == pytest.approx([4, 44], abs=2)
    assert frames[-1].lines == {"l": {"in": {}, "out": {}}}


def test_lines_zones_totals_and_trails_are_drawn(red, source, tmp_path):
    list(red.video(source, out=tmp_path / "o.mp4", lines={"door": DOOR}, zones={"hall": HALL}))
    first, *_, last = (pixels.astype(int) for _, pixels in decoded(tmp_path / "o.mp4"))
    assert last[60, 160] == pytest.approx(LINE_COLOUR, abs=60)
    assert last[225, 199] == pytest.approx(ZONE_COLOUR, abs=60)
    assert last[200, 120] == pytest.approx(colour(2), abs=60)
    assert first[200, 120].max() < 30
    totals = np.s_[121:134, 165:230]
    assert abs(first[totals] - last[totals]).max() > 100


@pytest.mark.parametrize(("flags", "track_id"), [(["--track"], 1), ([], -1)])
def test_mot_text_has_frames_from_1_and_corners_with_sizes(
    command, source, tmp_path, flags, track_id
):
    code, out, _ = command(source, "--mot", tmp_path / "new" / "t.txt", "--json", *flags)
    rows = np.loadtxt(tmp_path / "new" / "t.txt", delimiter=",")
    expected = [[n, track_id, x, 120, 40, 80, 0.9, -1, -1, -1] for n, x in enumerate(RIGHTWARDS, 1)]
    assert code == 0
    assert rows[-50:] == pytest.approx(np.array(expected[-50:]))
    last = json.loads(out.splitlines()[-1])
    assert list(last) == ["frame", "time", "width", "height", "inferred", "detections", "counts"]
    assert last["detections"][0].get("track_id", -1) == track_id


def test_ctrl_c_still_sums_up_with_names_as_text(command, source, monkeypatch):
    def interrupted(frames, *more):
        yield from islice(frames, 50)
        raise KeyboardInterrupt

    monkeypatch.setattr("tritonpipe.cli.video.with_progress", interrupted)
    hall = ",".join(map(str, HALL))
    code, out, _ = command(source, "--line", "[red]a=b=160,240,160,0", "--zone", f"h\x1b={hall}")
    assert code == 130
    assert "Line [red]a=b: in 1 (car 1), out 0." in out
    assert "Zone h\ufffd: car, 1 visit; dwell time mean 0.4 s, longest 0.4 s, total 0.4 s." in out


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--line", "1,2,3,4"], "expected NAME=x1,y1,x2,y2,"),
        (["--zone", "a=1,2,x"], "expected NAME=x1,y1,x2,y2,x3,y3"),
        (["--line", "a=1,2,3,4", "--line", "a=5,6,7,8"], '"a" is given twice'),
        (["--line", "a=1,2,3"], 'line "a": expected 4 numbers'),
        (["--line", "a=400,0,400,240"], 'line "a": it is outside the 320x240 picture'),
    ],
)
def test_a_bad_line_or_zone_is_refused_and_nothing_is_written(
    command, source, tmp_path, flags, problem
):
    code, _, errors = command(source, *flags, "--out", tmp_path / "o.mp4", "--mot", tmp_path / "t")
    assert (code, list(tmp_path.iterdir())) == (1, [])
    assert problem in errors


def test_sources_have_their_own_tracks_and_files_and_outlive_one_that_fails(command, tmp_path):
    one, two = clip(tmp_path / "a" / "cam.mp4"), clip(tmp_path / "b" / "cam.mp4", RIGHTWARDS[::-1])
    outputs = ("--out", tmp_path / "seen", "--mot", tmp_path / "seen" / "t.txt")
    with camera("http", lengths=[5]) as live:
        sources = (tmp_path / "absent.mp4", one, live.url.replace("//", "//me:secret@"), two)
        flags = ("--line", "l=100,240,100,0", "--json", "--reconnect", 0)
        code, out, errors = command(*sources, *outputs, *flags)
    last = {line["source"]: line for line in map(json.loads, out.splitlines())}
    assert code == 1
    assert "2 of 4 sources failed" in errors
    assert "secret" not in out + errors + str(list((tmp_path / "seen").iterdir()))
    assert set(last) == {str(one), str(two), live.url}
    assert last[str(one)]["lines"] == {"l": {"in": {"car": 1}, "out": {}}}
    assert last[str(two)]["lines"] == {"l": {"in": {}, "out": {"car": 1}}}
    for name, left in (("cam-1", RIGHTWARDS[-1]), ("cam-2", RIGHTWARDS[0])):
        assert len(times_in(tmp_path / "seen" / f"{name}.mp4")) == 60
        rows = np.loadtxt(tmp_path / "seen" / f"t-{name}.txt", delimiter=",")
        assert rows[-1, :3].tolist() == [60, 1, left]


def test_sources_run_at_once_and_stop_with_playable_files_while_the_server_hangs(
    red, detector, source, tmp_path
):
    released, describe = threading.Event(), detector.describe
    detector.describe = lambda box: (box[0] < 38 or released.wait(60)) and describe(box)
    jobs = jobs_for([str(source)] * 2, VideoJob("", out=tmp_path))
    events = run_all(red, "any", {}, jobs)
    names = [name for name, _ in islice(events, 10)]
    events.close()
    released.set()
    assert sorted(names) == [str(source)] * 5 + [f"{source}#2"] * 5
    assert [len(times_in(job.out)) for job in jobs.values()] == [5, 5]


def test_output_names_never_collide():
    sources = ["a/cam.mp4", "b/CAM.avi", "cam-1.mp4", "rtsp://me:pw@host:554/live?password=pw"]
    jobs = jobs_for(sources, VideoJob("", out="o.mp4"))
    expected = ["o-cam-2.mp4", "o-CAM-3.mp4", "o-cam-1.mp4", "o-host-554-live.mp4"]
    assert [str(job.out) for job in jobs.values()] == expected


def test_no_output_replaces_a_recording_or_another_output(source, tmp_path):
    os.link(source, tmp_path / "o-walk.mp4")
    for jobs, problem in [
        (jobs_for(["b.mp4", str(source)], VideoJob("", out=source.parent)).values(), "source"),
        ([VideoJob("walk.avi", out=tmp_path / "o-walk.mp4"), VideoJob(source)], "source"),
        ([VideoJob("b.mp4", mot=source)], "not a text file"),
        ([VideoJob(source, out=tmp_path / "o.mp4", mot=tmp_path / "o.mp4")], "written twice"),
    ]:
        with pytest.raises(InvalidInput, match=problem):
            check_outputs(jobs)


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("rtsp://me:p@ss@cam:554/a", "rtsp://cam:554/a"),
        ("rtsp://me:p/ss@cam/a", "rtsp://cam/a"),
        ("http://cam:80/a@b.mp4", "http://cam:80/a@b.mp4"),
        ("http://cam/v?user=me&pwd=pw&n=2", "http://cam/v?user=me&pwd=***&n=2"),
        ("rtsp://cam/user=me&password=pw&n=2", "rtsp://cam/user=me&password=***&n=2"),
        ("http://cam/v?access_token=pw", "http://cam/v?access_token=***"),
    ],
)
def test_a_sources_name_has_no_password(given, name):
    assert (locate(given).name, locate(given).address) == (name, given)


@pytest.mark.parametrize(("connection", "visits"), [(0, 1), (1, 2)], ids=["dropped", "reconnected"])
def test_a_track_outlives_dropped_frames_but_not_a_long_reconnect(connection, visits):
    source = SimpleNamespace(rate=RATE, size=Size(240, 320))
    tracks = SourceTracks(VideoJob("live", zones={"hall": HALL}), {}, source)
    parked = (Detection("car", 2, 0.9, (240, 120, 280, 200)),)
    for time, number in (0, 0), (0.1, 0), (5, connection), (5.1, connection):
        frame = VideoFrame(320, 240, parked, round(time * RATE), time, True, pixels=None)
        arrival = SimpleNamespace(connection=number, frame=SimpleNamespace(duration=0.1))
        frame = tracks.update(frame, arrival)
    assert frame.dwell["hall"]["car"].visits == visits


def test_frames_go_whole_once_an_edit_has_given_the_pipeline_crops():
    class Server:
        has_crops, sizes = False, ()

        def infer(self, model, inputs, parameters=None, *, outputs):
            if model == "objects_preprocess" and not self.has_crops:
                framing = {"resize": "stretch", "size": [24, 32], "antialias": False}
                return {outputs[0]: np.array([[json.dumps(framing)]])}
            if self.has_crops and (not parameters or parameters["source_size"]):
                raise InvalidInput("no framing, and no shrunken pixels")
            self.sizes += (inputs["PIXELS"].shape[1:3],)
            return {"DETECTIONS": np.array([['{"width": 320, "height": 240, "detections": []}']])}

    detect = FrameDetector(server := Server(), "objects", {}, Size(240, 320))
    for has_crops in False, True, True:
        server.has_crops = has_crops
        detect(np.zeros((240, 320, 3), np.uint8))
    assert server.sizes == ((24, 32), (240, 320), (240, 320))
