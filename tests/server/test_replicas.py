"""Two replicas behind a real nginx."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.plain import ask, model, under_load, until
from tests.support.server import Server
from tritonpipe import Client
from tritonpipe.server.addresses import ANY_FREE_PORTS

# It passes no failed request on to the other replica, so that every rescue is the client's.
CONFIG = """
user {user}; daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off; {folders}
  upstream by_http {{ server {0.http}; server {1.http}; }}
  upstream by_grpc {{ server {0.grpc}; server {1.grpc}; }}
  server {{
    listen 127.0.0.1:{ports.http};
    location / {{ proxy_pass http://by_http; proxy_next_upstream off; }}
  }}
  server {{
    listen 127.0.0.1:{ports.grpc} http2;
    location / {{ grpc_pass grpc://by_grpc; grpc_next_upstream off; }}
  }}
}}
"""


@contextmanager
def nginx(folder, *replicas):
    ports = ANY_FREE_PORTS.reserved()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    folders = " ".join(f"{kind}_temp_path {folder / kind};" for kind in kinds)
    config = CONFIG.format(*replicas, ports=ports, folders=folders, user=folder.owner())
    (folder / "nginx.conf").write_text(config)
    options = ["-p", folder, "-c", folder / "nginx.conf", "-e", folder / "errors"]
    with subprocess.Popen(["nginx", *options]) as process, Client(ports.http_url) as client:
        try:
            until(lambda: client.ready() or process.poll() is not None)
            assert process.poll() is None
            yield [ports.http_url, ports.grpc_url]
        finally:
            process.kill()


@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx")
@pytest.mark.server
def test_no_request_is_lost_when_one_replica_is_killed_under_load(tmp_path):
    # Each signs its answers, and is slow enough to die with requests in flight.
    doomed, survivor = (
        Server("--repo", model(tmp_path / str(n), "a", f"10 * x + {n}", first="time.sleep(0.01)"))
        for n in (1, 2)
    )
    with (
        doomed,
        survivor,
        nginx(tmp_path, doomed, survivor) as urls,
        under_load(urls, lambda client, x: ask(client, "a", x) - 10 * x) as load,
    ):
        until(lambda: set(load.outcomes) >= {1, 2})
        doomed.process.kill()
        until(lambda: "Connection refused" in (tmp_path / "errors").read_text())
        load.wait_for_every_client()
    assert set(load.outcomes) == {1, 2}
