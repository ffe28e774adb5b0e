"""Live H.264 on loopback, as MPEG-TS over HTTP or as RTSP."""

import base64
import re
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import count, islice

import av

from tests.support.videos import RATE, picture

_AT_ONCE = {"tune": "zerolatency", "g": "5"}


@contextmanager
def serving(handler, **state):
    """A TCP server on a free port. Its handlers find `state` on it."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(state, daemon_threads=True, stopped=False)
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.stopped = True
            server.shutdown()


@contextmanager
def camera(scheme, lengths=(None,)):
    """Each connection gets the next of `lengths` frames; None is endless. Later ones get none."""
    handler = {"http": _Http, "rtsp": _Rtsp}[scheme]
    with serving(handler, lengths=list(lengths), sent=0) as server:
        server.url = f"{scheme}://{server.address}/live"
        yield server


class _Camera(socketserver.StreamRequestHandler):
    def handle(self):
        if self.server.lengths:
            with suppress(OSError, av.FFmpegError):
                self.stream(self.server.lengths.pop(0))

    def request_head(self):
        return b"".join(iter(lambda: self.rfile.readline().lstrip(b"\r\n"), b"")).decode()

    def frames(self, length):
        start = time.monotonic()
        for number in islice(count(), length):
            time.sleep(max(0, start + number / RATE - time.monotonic()))
            if self.server.stopped:
                return
            frame = av.VideoFrame.from_ndarray(picture(number), "rgb24").reformat(format="yuv420p")
            frame.pts, frame.time_base = number, Fraction(1, RATE)
            yield frame
            self.server.sent += 1


class _Http(_Camera):
    def stream(self, length):
        self.request_head()
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: video/mp2t\r\n\r\n")
        with av.open(self.wfile, "w", "mpegts", container_options={"flush_packets": "1"}) as file:
            video = file.add_stream("libx264", RATE, _AT_ONCE, width=128, height=96)
            for frame in self.frames(length):
                file.mux(video.encode(frame))


class _Rtsp(_Camera):
    """RFC 2326 with interleaved RTP, and one NAL unit in each packet (RFC 6184)."""

    def stream(self, length):
        encoder = av.CodecContext.create("libx264", "w")
        encoder.width, encoder.height, encoder.pix_fmt = 128, 96, "yuv420p"
        encoder.time_base, encoder.options = Fraction(1, RATE), dict(_AT_ONCE)
        encoder.flags |= av.codec.context.Flags.global_header
        encoder.open()
        self.negotiate(_units(encoder.extradata)[:2])
        sequence = count()
        for frame in self.frames(length):
            units = [unit for packet in encoder.encode(frame) for unit in _units(bytes(packet))]
            for unit in units:
                kind = 96 | 128 * (unit is units[-1])
                head = struct.pack(">BBHII", 128, kind, next(sequence), frame.pts * 3600, 1)
                self.wfile.write(b"$\0" + struct.pack(">H", 12 + len(unit)) + head + unit)

    def negotiate(self, parameter_sets):
        sets = ",".join(base64.b64encode(unit).decode() for unit in parameter_sets)
        description = (
            "v=0\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"
            f"a=fmtp:96 sprop-parameter-sets={sets}\r\na=control:picture\r\n"
        )
        while head := self.request_head():
            body = description if head.startswith("DESCRIBE") else ""
            self.wfile.write(
                f"RTSP/1.0 200 OK\r\n{re.search(r'CSeq: [0-9]+', head)[0]}\r\nSession: 1\r\n"
                "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
                f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            if head.startswith("PLAY"):
                return


def _units(data):
    return re.split(b"\0?\0\0\1", data)[1:]
