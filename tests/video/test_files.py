"""What is read from each kind of file, and what is written."""

import functools
import http.server
import os
import resource
import wave
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from tests.support.cameras import serving
from tests.support.videos import CYCLE, RATE, decoded, make, number_of, picture, times_in, tone_in
from tritonpipe import InvalidInput

KINDS = {
    "a.mp4": ("libx264", "aac"),
    "b.MOV": ("libx264", "libmp3lame"),
    "c.mkv": ("libx264", "aac"),
    "d.webm": ("libvpx-vp9", "libopus"),
    "e.avi": ("mpeg4", "pcm_s16le"),
    "f.avi": ("libx264", None),
    "g.h264": ("libx264", None),
    "h.ts": ("libx264", "aac"),
}
FAST_START = {"movflags": "+faststart"}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new" / "out.mp4"


def noise(count):
    return list(np.random.default_rng(0).integers(0, 256, (count, 48, 64, 3), np.uint8))


@pytest.mark.parametrize("name", KINDS)
def test_each_container_keeps_its_frames_timing_and_sound(blind, tmp_path, out, name):
    source = make(tmp_path / name, 50, *KINDS[name])
    frames = list(blind.video(source, out=out))
    times = pytest.approx([n / RATE for n in range(50)], abs=1e-3)
    assert [frame.frame for frame in frames] == list(range(50))
    assert [number_of(frame.pixels) for frame in frames] == [n % CYCLE for n in range(50)]
    assert [frame.time for frame in frames] == times
    assert times_in(out) == times
    assert [number_of(pixels) for _, pixels in decoded(out)] == [n % CYCLE for n in range(50)]
    if KINDS[name][1]:
        assert tone_in(out) == pytest.approx(tone_in(source), abs=0.05)


def test_the_output_is_what_browsers_play(blind, tmp_path, out):
    source = make(tmp_path / "deep.mkv", 50, sound="flac", pix_fmt="yuv444p10le")
    list(blind.video(source, out=out))
    with av.open(out) as file:
        video, audio = (stream.codec_context for stream in file.streams)
        assert (video.name, video.pix_fmt, audio.name) == ("h264", "yuv420p", "aac")
        assert file.streams.video[0].average_rate == RATE
    assert out.read_bytes().index(b"moov") < out.read_bytes().index(b"mdat")


def test_colours_survive(blind, tmp_path, out):
    source = make(tmp_path / "a.mp4", [np.full((96, 128, 3), (200, 60, 30), np.uint8)] * 3)
    list(blind.video(source, out=out))
    assert next(decoded(out))[1][-1, -1].tolist() == pytest.approx([200, 60, 30], abs=4)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_variable_frame_rate_is_kept(blind, tmp_path, out, name):
    times = [0, 33, 40, 41, 500, 533, 13_000, 13_010, 13_100]
    source = make(tmp_path / name, len(times), times=times, options={"bf": "0"})
    assert [round(frame.time * 1000) for frame in blind.video(source, out=out)] == times
    assert [round(time * 1000) for time in times_in(out)] == times


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_a_phone_video_is_turned_upright(blind, tmp_path, out, degrees, mirrored):
    def turn(video):
        video.set_display_rotation(degrees, hflip=mirrored)

    source = make(tmp_path / "phone.mov", 2, prepare=turn)
    expected = np.rot90(next(decoded(source))[1], degrees // 90)  # Both turn anticlockwise.
    expected = expected[:, ::-1] if mirrored else expected
    assert np.array_equal(next(blind.video(source, out=out)).pixels, expected)
    with av.open(out) as file:
        frame = next(file.decode(video=0))
        assert (frame.height, frame.width, frame.rotation) == (*expected.shape[:2], 0)


@pytest.mark.parametrize(("height", "width"), [(121, 161), (120, 161), (1, 1)])
def test_an_odd_size_is_padded_in_the_output_only(blind, tmp_path, out, height, width):
    source = make(tmp_path / "odd.webm", [picture(3, height, width)] * 2, "libvpx-vp9")
    assert {(f.height, f.width) for f in blind.video(source, out=out)} == {(height, width)}
    assert [p.shape[:2] for _, p in decoded(out)] == [(height + height % 2, width + 1)] * 2


def test_pixels_that_are_not_square_stay_so(blind, tmp_path, out):
    def widen(video):
        video.codec_context.sample_aspect_ratio = Fraction(4, 3)

    list(blind.video(make(tmp_path / "a.mp4", 2, prepare=widen), out=out))
    with av.open(out) as file:
        assert file.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


def test_joined_streams_may_change_size_and_restart_their_clock(blind, tmp_path, out):
    parts = [
        make(tmp_path / f"{side}.ts", [picture(1, side, side)] * 40).read_bytes()
        for side in (64, 96)
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    frames = list(blind.video(tmp_path / "joined.ts", out=out, every=7))
    assert [frame.width for frame in frames] == [64] * 40 + [96] * 40
    assert frames[40].inferred
    assert times_in(out) == pytest.approx([n / RATE for n in range(80)])


def test_a_limit_cuts_the_sound_too(blind, tmp_path, out):
    source = make(tmp_path / "a.mp4", 100, sound="aac")
    assert len(list(blind.video(source, out=out, limit=40))) == len(times_in(out)) == 40
    assert tone_in(out) == pytest.approx([1, 40 / RATE], abs=0.05)


def test_leaving_the_loop_finishes_the_file(blind, tmp_path, out):
    for frame in blind.video(make(tmp_path / "a.mp4", 100), out=out):
        if frame.frame == 9:
            break
    assert len(times_in(out)) == 10


def test_uris_and_awkward_names_are_read(blind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = make(tmp_path / "pipe:12:30 é%d #1.mp4", 30, muxer=FAST_START)
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with serving(files) as server:
        url = f"http://{server.address}/{source.as_uri().rpartition('/')[2]}"
        for given in (source.name, source.as_uri(), url):
            assert len(list(blind.video(given, out="a:b.mp4"))) == 30
    assert len(times_in(tmp_path / "a:b.mp4")) == 30


@pytest.mark.parametrize("name", ["a.mp4", "c.mkv", "d.webm", "e.avi"])
def test_a_truncated_source_gives_its_frames_and_then_says_so(blind, tmp_path, out, name):
    muxer = FAST_START if name == "a.mp4" else None
    source = make(tmp_path / name, noise(60), *KINDS[name], muxer=muxer)
    cut = source.stat().st_size * 2 // 3
    with av.open(source) as file:
        whole = sum(p.size > 0 and p.pos + p.size + 8 <= cut for p in file.demux(video=0))
    os.truncate(source, cut)
    frames = []
    with pytest.raises(InvalidInput, match=f"{name}: the video is truncated"):
        frames.extend(blind.video(source, out=out))
    assert 0 < whole <= len(frames) == len(times_in(out)) < 60


def test_what_is_no_video_is_refused_by_name_and_leaves_the_output_alone(blind, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "folder.mp4").mkdir()
    for name in ("notes.txt", "notes.mp4", "notes.h264"):
        (tmp_path / name).write_text("Some words.\n" * 500)
    for name in ("photo.jpg", "photo.png"):
        Image.fromarray(picture(1)).save(tmp_path / name)
    with wave.open(str(tmp_path / "song.wav"), "w") as song:
        song.setparams((1, 2, 8000, 0, "NONE", ""))
        song.writeframes(bytes(8000))
    os.truncate(make(tmp_path / "no-index.mp4", noise(20)), 3000)
    sources = [*tmp_path.iterdir(), tmp_path / "missing.mp4"]

    out = tmp_path / "earlier.mp4"
    out.write_bytes(b"earlier")
    for source in sources:
        with pytest.raises(InvalidInput, match=f"{source.name}: "):
            next(blind.video(source, out=out))
    assert out.read_bytes() == b"earlier"


def test_the_source_is_never_overwritten(blind, tmp_path):
    source = make(tmp_path / "a.mp4", 3)
    before = source.read_bytes()
    (tmp_path / "soft.mp4").symlink_to(source)
    (tmp_path / "hard.mp4").hardlink_to(source)
    for name in ("a.mp4", "soft.mp4", "hard.mp4", "new/../a.mp4"):
        for given in (source, source.as_uri()):
            with pytest.raises(InvalidInput, match="is the source itself"):
                next(blind.video(given, out=tmp_path / name))
    assert source.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "problem"), [("b.webm", "is an MP4 file"), ("a.mp4/b.mp4", "not a folder")]
)
def test_an_impossible_output_is_refused(blind, tmp_path, name, problem):
    with pytest.raises(InvalidInput, match=problem):
        next(blind.video(make(tmp_path / "a.mp4", 3), out=tmp_path / name))


def test_a_write_that_fails_is_a_clear_error(blind, tmp_path, out):
    source, usual = make(tmp_path / "a.mp4", noise(30)), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, usual[1]))
    try:
        with pytest.raises(InvalidInput, match=r"can't write .*out\.mp4: File too large"):
            list(blind.video(source, out=out))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
