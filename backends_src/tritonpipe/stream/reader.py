"""Reads a pipe or a file as its text arrives."""

import codecs
import io
import math
import os
import select
import sys
import time
from collections.abc import Iterator

from tritonpipe.textfile import stream_codec

_CHUNK_BYTES = 2**16
_POLL_SECONDS = 0.2
_WIND_DOWN_SECONDS = 2


class StreamReader:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._deadline = math.inf

    def wind_down(self) -> None:
        """End the input soon. Requests that were already sent are still read, to be answered."""
        self._deadline = min(self._deadline, time.monotonic() + _WIND_DOWN_SECONDS)

    def __iter__(self) -> Iterator[str]:
        """Pieces of text with `\\n` line ends. Bytes that are not UTF-8 become lone surrogates."""
        decoder = None
        for chunk in self._chunks():
            decoder = decoder or _decoder(chunk)
            yield decoder.decode(chunk)
        if decoder:
            yield decoder.decode(b"", final=True)

    def _chunks(self) -> Iterator[bytes]:
        while time.monotonic() < self._deadline:
            if self._readable():
                if not (chunk := os.read(self._descriptor, _CHUNK_BYTES)):
                    return
                yield chunk

    def _readable(self) -> bool:
        if sys.platform == "win32":  # Windows' select takes only sockets, so the read blocks.
            return True
        return bool(select.select([self._descriptor], [], [], _POLL_SECONDS)[0])


def _decoder(start: bytes) -> io.IncrementalNewlineDecoder:
    encoding, errors = stream_codec(start)
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)
