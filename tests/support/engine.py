"""Answers the calls of Docker's Engine API that we make. Its container is only a health route."""

import http.server
import io
import json
import re
import struct
import tarfile
import threading
from contextlib import ExitStack, contextmanager
from urllib.parse import parse_qs, urlsplit


@contextmanager
def _listening(handler, port=0, **state):
    with http.server.ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        vars(server).update(state)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def mock_engine():
    """Set `refuse[call]`, `events` or `crash` on it, and read `calls`, `context` and `created`."""
    state = {"calls": [], "refuse": {}, "crash": False, "probes": 0, "exited": threading.Event()}
    events = [{"stream": "Step 1/9 : FROM base\n"}, {"status": "Waiting", "progressDetail": {}}]
    with ExitStack() as stack, _listening(_Engine, stack=stack, events=events, **state) as engine:
        engine.url = f"tcp://127.0.0.1:{engine.server_port}"
        yield engine
        engine.exited.set()


class _Quiet(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def reply(self, body, status=200):
        data = b"" if status == 204 else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


class _Health(_Quiet):
    def do_GET(self):
        self.server.engine.probes += self.path == "/v2/health/ready"
        self.close_connection = True
        self.reply({}, 200 if self.server.engine.probes > 2 else 400)


class _Engine(_Quiet):
    def route(self):
        address = urlsplit(self.path)
        path = re.sub(r"^/v[\d.]+", "", address.path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.query = {key: value for key, [value] in parse_qs(address.query).items()}
        kind, last = path.split("/")[1], path.split("/")[-1]
        call = "remove" if self.command == "DELETE" else last
        call = {("images", "json"): "find", ("images", "create"): "pull"}.get((kind, call), call)
        if call not in ("version", "json", "logs"):
            self.server.calls.append(call)
        if refusal := self.server.refuse.get(call):
            self.reply({"message": refusal[1]}, refusal[0])
        else:
            getattr(self, f"on_{call}")()

    do_GET = do_POST = do_DELETE = route

    def chunks(self, parts):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for part in parts:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        self.wfile.write(b"0\r\n\r\n")

    def on_version(self):
        self.reply({"ApiVersion": "1.47"})

    def on_build(self):
        with tarfile.open(fileobj=io.BytesIO(self.body)) as context:
            self.server.context, self.server.tag = context.getnames(), self.query["t"]
        self.on_pull()

    def on_pull(self):
        self.chunks(json.dumps(event).encode() for event in self.server.events)

    def on_find(self):
        self.reply({"Id": "sha256:1"})

    def on_create(self):
        self.server.created = json.loads(self.body)
        self.reply({"Id": "1"}, 201)

    def on_json(self):
        state = {"Running": not self.server.exited.is_set(), "ExitCode": 1}
        self.reply({"Id": "1", "Name": "/ours", "State": state, "Config": {"Tty": False}})

    def on_start(self):
        engine = self.server
        if engine.crash:
            engine.exited.set()
        else:
            port = re.search(r"--http-port=(\d+)", " ".join(engine.created["Cmd"]))[1]
            [binding] = engine.created["HostConfig"]["PortBindings"][f"{port}/tcp"]
            engine.stack.enter_context(_listening(_Health, int(binding["HostPort"]), engine=engine))
        self.reply(None, 204)

    def on_logs(self):
        def log():
            yield from (b"Starting Triton\xe2\x80", b"\xa6\nobjects: loa", b"ded\n")
            self.server.exited.wait()
            yield b"last words"

        self.chunks(struct.pack(">BxxxI", 2, len(text)) + text for text in log())

    def on_stop(self):
        self.server.exited.set()
        self.reply(None, 204)

    def on_remove(self):
        self.server.forced = self.query["force"] == "True"
        self.on_stop()
