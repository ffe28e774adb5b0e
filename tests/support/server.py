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
from urllib.parse import urlsplit

import pytest

COMMAND = [sys.executable, "-m", "tritonpipe"]
FREE_PORTS = ["--http-port=0", "--grpc-port=0", "--metrics-port=0"]


def tritonpipe(*arguments, timeout=400, **options):
    command = [*COMMAND, *map(str, arguments)]
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    done = subprocess.run(command, capture_output=True, timeout=timeout, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


class Elsewhere:
    """A server that someone else has started, with the addresses of a `Server`."""

    def __init__(self, url, grpc_port, metrics_port):
        parts = urlsplit(url)
        if parts.scheme != "http" or not parts.port:
            pytest.exit(f"--url: expected http://HOST:PORT, got {url}", returncode=2)
        host, port = parts.netloc.rpartition(":")[0], parts.port
        self.http, self.grpc = f"{host}:{port}", f"{host}:{grpc_port or port + 1}"
        self.metrics = f"http://{host}:{metrics_port or port + 2}/metrics"
        self.url = f"http://{self.http}"
        self.urls = [self.url, f"grpc://{self.grpc}"]


class Server:
    """`tritonpipe serve` on free ports, ready once the `with` block starts."""

    target = "embedded"
    """Set for each test, from pytest's --docker and --url."""

    def __init__(self, *arguments, env=None, wrapper=()):
        if self.target == "url":
            pytest.skip("needs a server with models of its own, which --url can't give")
        self._patience = 3600 if self.target == "docker" else 400  # The first builds the image.
        arguments += ("--docker",) if self.target == "docker" else ()
        self._command = [*wrapper, *COMMAND, "serve", *FREE_PORTS, *map(str, arguments)]
        self._env = os.environ | (env or {})

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, env=self._env)
        try:
            ready = self.wait_for(
                r'ready at http://(\S+), grpc://(\S+) and (\S+?)["\n]', self._patience
            )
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
        print(self.output)  # pytest shows it beside a failure.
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
