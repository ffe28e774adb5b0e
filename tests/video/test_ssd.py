"""The real SSD on a real Triton, through the command and the client."""

import json
import signal
import socket
import socketserver
import subprocess
import threading
from collections import Counter
from contextlib import suppress
from itertools import islice

import pytest

from tests.support.cameras import serving
from tests.support.kserve import Caller
from tests.support.server import COMMAND, tritonpipe
from tests.support.videos import decoded, make, times_in
from tritonpipe import Client, InvalidInput, Unavailable
from tritonpipe.vision.drawing import colour

RULE = {"score_threshold": "0.3", "min_width": "100", "min_height": "120"}


@pytest.mark.slow
def test_each_frame_has_the_detections_that_it_gets_alone(ssd_server, cars, tmp_path):
    out = tmp_path / "out.mp4"
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in RULE.items()]
    done = tritonpipe("video", cars, "--out", out, "--json", "--url", ssd_server.url, *flags)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert "377 frames in" in done.stderr
    assert [line["frame"] for line in lines] == list(range(377))
    assert [line["time"] for line in lines] == pytest.approx(times_in(cars))
    assert times_in(out) == pytest.approx(times_in(cars))

    seen = 0
    with Caller(ssd_server) as triton:
        frames = zip(lines, decoded(cars), decoded(out), strict=True)
        for line, (_, pixels), (_, drawn) in islice(frames, 0, None, 8):
            reply = triton.infer("objects_pixels", {"PIXELS": pixels[None]}, **RULE)
            alone = json.loads(reply.as_numpy("DETECTIONS")[0, 0])["detections"]
            assert line["counts"] == Counter(found["label"] for found in alone)
            for ours, theirs in zip(line["detections"], alone, strict=True):
                assert ours["score"] == pytest.approx(theirs["score"], abs=1e-3)
                assert ours["box"] == pytest.approx(theirs["box"], abs=0.1)
            if alone:
                x1, y1, _, y2 = map(round, alone[0]["box"])
                edge = drawn[(y1 + 3 * y2) // 4, x1 : x1 + 2].mean(0)
                assert edge == pytest.approx(colour(alone[0]["class_id"]), abs=70)
                seen += 1
    assert seen >= 10


def test_boxes_are_carried_between_inferred_frames(client, cars):
    def inferences():
        [stats] = [entry for entry in client.statistics() if entry["name"] == "objects_detector"]
        return int(stats.get("inference_count", 0))

    before = inferences()
    frames = list(client.video(cars, every=10, limit=95, score_threshold=0.2))
    assert inferences() - before == 10
    assert [frame.frame for frame in frames if frame.inferred] == list(range(0, 95, 10))
    assert all(frame.detections == frames[frame.frame // 10 * 10].detections for frame in frames)
    assert frames[70].detections != frames[80].detections


@pytest.mark.parametrize("option", ["count", "classes"])
def test_a_misspelt_class_is_refused_before_the_output_is_touched(client, cars, tmp_path, option):
    out = tmp_path / "out.mp4"
    out.write_bytes(b"earlier")
    with pytest.raises(InvalidInput, match=f'{option}: unknown class "truk"; did you mean "truck"'):
        next(client.video(cars, out=out, **{option: "truk"}))
    assert out.read_bytes() == b"earlier"


def test_ctrl_c_leaves_a_playable_file(ssd_server, cars, tmp_path):
    out = tmp_path / "out.mp4"
    command = [*COMMAND, "video", cars, "--out", out, "--json", "--url", ssd_server.url]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    assert all(process.stdout.readline() for _ in range(5))
    process.send_signal(signal.SIGINT)
    rest, errors = (text.decode() for text in process.communicate(timeout=200))
    assert process.returncode == 130
    assert errors.startswith("Interrupted")
    assert "Traceback" not in errors
    # A frame goes to the encoder before its line is printed.
    assert len(times_in(out)) - (5 + len(rest.splitlines())) in (0, 1)


class Relay(socketserver.BaseRequestHandler):
    """Passes bytes to and from Triton until its server is stopped."""

    def handle(self):
        with socket.create_connection(self.server.target) as triton:
            threading.Thread(target=self.copy, args=[triton, self.request], daemon=True).start()
            self.copy(self.request, triton)

    def copy(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and not self.server.stopped:
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


def test_a_lost_server_leaves_a_playable_file(ssd_server, cars, tmp_path):
    with serving(Relay, target=ssd_server.http.split(":")) as relay:
        frames = Client(relay.address, retry_for=0.2).video(cars, out=tmp_path / "out.mp4")
        done = list(islice(frames, 5))
    with pytest.raises(Unavailable, match=relay.address):
        done.extend(frames)
    assert len(times_in(tmp_path / "out.mp4")) == len(done) < 377


def test_a_bad_source_is_refused_before_any_server_is_needed(tmp_path):
    source = make(tmp_path / "a.mp4", 2)
    source.write_bytes(source.read_bytes()[:100])
    done = tritonpipe("video", source, "--spec", tmp_path / "unread.yaml")
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: {source}: ")


def test_ctrl_c_finishes_the_files_and_the_counts_of_several_sources(ssd_server, cars, tmp_path):
    flags = ["--line", "l=0,200,768,200", "--out", tmp_path, "--json", "--url", ssd_server.url]
    command = [*COMMAND, "video", cars, cars, *flags]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    waiting = {str(cars), f"{cars}#2"}
    while waiting:
        waiting.discard(json.loads(process.stdout.readline())["source"])
    process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=200)[1].decode()
    assert process.returncode == 130
    assert (errors.count("Line l: in "), "Traceback" in errors) == (2, False)
    assert all(times_in(tmp_path / f"{cars.stem}-{n}.mp4") for n in (1, 2))
