import re
import signal
import socket
import subprocess
import sys

import pytest
import requests

from tests.support.plain_server import PlainServer
from tests.support.server import COMMAND, tritonpipe
from tritonpipe.console import open_console
from tritonpipe.errors import ConfigError, ServerError


@pytest.fixture(scope="module")
def page():
    with PlainServer() as server, open_console(server.url, server.metrics, port=0) as url:
        yield url


def event(url, name, *data):
    """The whole reply to one of the page's events, sent as a script would send it."""
    events = requests.get(f"{url}/config").json()["dependencies"]
    [index] = [each["id"] for each in events if each["api_name"] == name]
    message = {"fn_index": index, "data": [None, *data], "session_hash": "test"}
    joined = requests.post(f"{url}/gradio_api/queue/join", json=message)
    if not joined.ok:
        return joined.text
    return requests.get(f"{url}/gradio_api/queue/data?session_hash=test").text


def test_the_command_on_an_open_address_talks_only_to_its_own_server(plain, monkeypatch):
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "True")
    flags = [f"--url={plain.url}", f"--metrics-port={plain.port}", "--host=0.0.0.0", "--port=0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "console", *flags], **pipes) as run, PlainServer() as other:
        try:
            url = re.fullmatch(r"The console is at (\S+)\n", run.stdout.readline())[1]
            assert requests.get(f"{url}/config").json()["analytics_enabled"] is False
            for ports in ([other.port, plain.port], [plain.port, other.port]):
                assert "talks only to" in event(url, "connect", "127.0.0.1", *map(str, ports))
            assert "plain 1.0" in event(url, "connect", "127.0.0.1", *[str(plain.port)] * 2)
            assert not other.seen
        finally:
            run.send_signal(signal.SIGINT)
        warning = run.communicate(timeout=60)[1]
    assert run.returncode == 0
    assert re.fullmatch(r"The page has no login.*\n", warning)


def test_the_console_fetches_no_url_for_a_visitor(page, plain):
    for route in ("file", "proxy"):
        reply = requests.get(f"{page}/gradio_api/{route}={plain.url}/v2")
        assert (reply.status_code, reply.text) == (403, "the console has no such page")
    file = {"path": f"{plain.url}/v2", "meta": {"_type": "gradio.FileData"}}
    assert "fetches no URL" in event(page, "connect", file, "1", "1")
    assert not plain.seen


def test_on_loopback_the_page_answers_to_no_other_name_or_site(page):
    assert "default-src 'self'" in requests.get(page).headers["Content-Security-Policy"]
    assert requests.get(page, headers={"Host": "localhost:1"}).ok
    for headers in ({"Host": "site.test"}, {"Origin": "http://site.test"}, {"Origin": "null"}):
        assert requests.get(f"{page}/config", headers=headers).status_code == 403


def test_a_port_in_use_is_named(plain):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ServerError, match=f"port {port} .* already in use"):
            open_console(plain.url, plain.metrics, port=port).__enter__()


def test_without_gradio_the_extra_is_named(plain, monkeypatch):
    monkeypatch.delitem(sys.modules, "tritonpipe.console.hosting", raising=False)
    monkeypatch.setitem(sys.modules, "gradio", None)
    with pytest.raises(ConfigError, match=r"gradio is not installed.*\[console\]"):
        open_console(plain.url, plain.metrics, port=0).__enter__()


def test_a_grpc_url_is_wrong_usage(plain):
    done = tritonpipe("console", "--url", f"grpc://127.0.0.1:{plain.port}")
    assert done.returncode == 2
    assert "speaks HTTP" in done.stderr
