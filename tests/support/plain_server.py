"""A KServe v2 server that is not Triton: JSON only, with no index, statistics or configs."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

METADATA = {
    "name": "sum",
    "versions": ["1"],
    "inputs": [{"name": "x", "datatype": "INT32", "shape": [-1]}],
    "outputs": [{"name": "total", "datatype": "INT32", "shape": [1]}],
}


class PlainServer:
    """Has the model `sum`. `replies` maps a path to its status, its body and any headers."""

    def __init__(self):
        self.port = 0
        self.seen = []
        self._held = {}
        self.replies = {
            "/v2": (200, {"name": "plain", "version": "1.0", "extensions": []}),
            "/v2/models/sum": (200, METADATA),
            "/v2/models/sum/ready": (200, {}),
        }

    def __enter__(self):
        """It may be entered again, and then takes the same port."""
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.owner = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        self.metrics = f"{self.url}/metrics"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    @contextmanager
    def hanging(self, path):
        """The next request for `path` waits until the block ends. Yields the event of its start."""
        reached, released = self._held[path] = threading.Event(), threading.Event()
        try:
            yield reached
        finally:
            released.set()

    def reply_to(self, path, body):
        if held := self._held.pop(path, None):
            held[0].set()
            held[1].wait()
        if path == "/v2/models/sum/infer" and path not in self.replies:
            total = sum(json.loads(body)["inputs"][0]["data"])
            return 200, {"outputs": [METADATA["outputs"][0] | {"data": [total]}]}
        return self.replies.get(path, (404, {"error": "no such route"}))


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.owner.seen.append((self.path, self.headers))
        status, reply, *headers = self.server.owner.reply_to(self.path, body)
        data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        for header in [("Content-Length", len(data)), *headers]:
            self.send_header(*header)
        with suppress(ConnectionError):  # The caller has given up.
            self.end_headers()
            self.wfile.write(data)

    do_POST = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def silent_port():
    """A port that is ours, and that nothing listens on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
