"""Runs the real command, and with it a real Triton."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

COMMAND = [sys.executable, "-m", "tritonpipe"]
FREE_PORTS = ["--http-port=0", "--grpc-port=0", "--metrics-port=0"]


def tritonpipe(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    done = subprocess.run(command, capture_output=True, timeout=400, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


class Server:
    """`tritonpipe serve` on free ports, ready once the `with` block starts."""

    def __init__(self, *arguments, env=None, wrapper=()):
        self._command = [*wrapper, *COMMAND, "serve", *FREE_PORTS, *map(str, arguments)]
        self._env = os.environ | (env or {})

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, env=self._env)
        try:
            ready = self.wait_for(r"ready at http://(\S+), grpc://(\S+) and (\S+)\n", seconds=400)
        except BaseException:
            self.__exit__()
            raise
        self.http, self.grpc, self.metrics = ready.groups()
        self.url = f"http://{self.http}"
        self.urls = [self.url, f"grpc://{self.grpc}"]
        return self

    def __exit__(self, *exception):
        for seconds in (0.5, 60):  # The second one skips the wait for idle connections.
            self.process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(seconds)
        assert self.process.poll() is not None, self.output
        self._folder.cleanup()

    @property
    def output(self):
        return self._log.read_text()

    def after(self, action, pattern):
        """Do something, and wait for the server to say `pattern` about it."""
        mark = len(self.output)
        action()
        self.wait_for(pattern, after=mark)
        return self.output[mark:]

    def wait_for(self, pattern, seconds=120, after=0):
        deadline = time.monotonic() + seconds
        while not (match := re.search(pattern, self.output[after:])):
            assert self.process.poll() is None, self.output
            assert time.monotonic() < deadline, self.output
            time.sleep(0.1)
        return match
