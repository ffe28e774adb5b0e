import socketserver
import time
from itertools import pairwise

import pytest

from tests.support.cameras import camera, serving
from tests.support.videos import CYCLE, RATE, make, number_of, times_in, tone_in
from tritonpipe import InvalidInput
from tritonpipe.video.summary import Summary


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_a_slow_consumer_gets_fresh_frames_and_is_told_how_many_it_missed(blind, scheme):
    summary, frames = Summary(), []
    with camera(scheme) as live:
        for frame in blind.video(live.url, limit=5):
            summary.add(frame)
            frames.append(frame)
            if len(frames) == 1:
                then = live.sent
                while live.sent < then + 1.5 * RATE:
                    time.sleep(0.05)
    assert frames[-1].frame > then
    assert [number_of(frame.pixels) for frame in frames] == [f.frame % CYCLE for f in frames]
    assert [frame.time for frame in frames] == pytest.approx([f.frame / RATE for f in frames])
    assert f"dropped {frames[-1].frame - 4} frames" in str(summary)


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_a_lost_source_is_reconnected_until_it_stays_away(blind, scheme, tmp_path):
    said, frames, out = [], [], tmp_path / "out.mp4"
    with camera(scheme, lengths=[15, 15]) as live:
        url = live.url.replace("://", "://user:secret@")
        with pytest.raises(InvalidInput, match=f"^{live.url}: the stream ended"):
            frames.extend(blind.video(url, out=out, reconnect=0.5, show=said.append))
    assert [line.split()[0] for line in said] == ["Lost", "Reconnected", "Lost"]
    assert "secret" not in str(said)
    assert frames[-1].frame == 29
    assert all(a.time < b.time for a, b in pairwise(frames))
    assert times_in(out) == pytest.approx([frame.time for frame in frames], abs=1e-3)


def test_a_source_that_never_answered_is_not_waited_for(blind):
    with camera("rtsp", lengths=[]) as live, pytest.raises(InvalidInput, match=live.url):
        next(blind.video(live.url))


def test_a_silent_source_is_reconnected_with_its_sound_in_step(blind, tmp_path, monkeypatch):
    class Stalls(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + self.server.stream)
            while self.request.recv(4096):  # Until the client gives up.
                pass

    monkeypatch.setattr("tritonpipe.video.source._READ_TIMEOUT", 1)
    stream, out = make(tmp_path / "a.ts", 50, sound="aac").read_bytes(), tmp_path / "out.mp4"
    with serving(Stalls, stream=stream) as live:
        for frame in blind.video(f"http://{live.address}", out=out):
            if frame.frame >= 90:
                break
    assert frame.time > frame.frame / RATE + 0.5
    assert tone_in(out) == pytest.approx([1, frame.time], abs=0.5)
