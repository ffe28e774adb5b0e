"""A proxy in front of a local port. It can speak TLS, as an ingress does, and it can be cut."""

import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer


def make_certificate(folder):
    """A self-signed one for localhost. Its key lies beside it."""
    certificate = folder / "certificate.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1"]
    command += ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    command += ["-out", certificate, "-keyout", certificate.with_suffix(".key")]
    subprocess.run(command, check=True, capture_output=True)
    return certificate


class Relay(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, to_port, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.to_port, self.is_cut, self.tls = (
            self.server_address[1],
            to_port,
            False,
            None,
        )
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    @contextmanager
    def cut(self):
        """Drops every connection, open or new, until the block ends."""
        self.is_cut = True
        yield
        self.is_cut = False


class _Handler(BaseRequestHandler):
    def handle(self):
        relay = self.server
        with (
            suppress(OSError),
            relay.tls.wrap_socket(self.request, True) if relay.tls else self.request as outer,
            socket.create_connection(("127.0.0.1", relay.to_port)) as inner,
        ):
            other = {outer: inner, inner: outer}
            while not relay.is_cut:
                for ready in select(other, [], [], 0.1)[0]:
                    if not (data := ready.recv(2**16)):
                        return
                    other[ready].sendall(data)
