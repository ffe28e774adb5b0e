"""The key, the limits, request ids, CORS and health, on a real Triton."""

import re
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack

import httpx
import pytest

from tests.support.rest import KEY, begun, reply_on, wait_until
from tests.support.server import tritonpipe
from tritonpipe import ServerError
from tritonpipe.rest import RestOptions
from tritonpipe.rest.hosting import serve_rest

WITH_KEY = f"x-api-key: {KEY}"


@pytest.fixture
def own_api(rest_server):
    """Starts another REST API, with other options, in this process."""
    with ExitStack() as stack:
        yield lambda triton=rest_server.url, **options: stack.enter_context(
            serve_rest(triton, "127.0.0.1", 0, RestOptions(**{"api_key": KEY} | options))
        )


@pytest.mark.parametrize("framing", ["Content-Length: 1000000", "Transfer-Encoding: chunked"])
@pytest.mark.parametrize("key", ["X: none", "x-api-key: é", f"Authorization: Basic {KEY}"])
def test_the_key_is_checked_before_the_body_is_asked_for(url, key, framing):
    with begun(url, "/pipelines/objects", key, framing, "Expect: 100-continue") as connection:
        assert connection.recv(12) == b"HTTP/1.1 401"


@pytest.mark.parametrize(
    ("path", "size", "status"),
    [
        ("/pipelines/objects", 2**26 + 1, 413),
        ("/v1/embeddings", 2**24 + 1, 413),
        ("/pipelines/none", 9, 404),
        ("/pipelines/objects", 2**26, 100),
    ],
)
def test_the_size_and_the_name_are_checked_before_the_body_is_asked_for(url, path, size, status):
    with begun(
        url, path, WITH_KEY, f"Content-Length: {size}", "Expect: 100-continue"
    ) as connection:
        assert connection.recv(12) == b"HTTP/1.1 %d" % status


def test_a_chunked_body_is_refused_as_it_passes_the_limit(own_api):
    url = own_api(max_body_bytes=100)
    with begun(url, "/v2/rerank", WITH_KEY, "Transfer-Encoding: chunked") as connection:
        connection.sendall(b"65\r\n" + b"a" * 101 + b"\r\n")
        message = "the body is over the limit of 100 bytes (--max-body-bytes)"
        assert reply_on(connection) == (413, {"message": message})


def test_a_client_that_sends_everything_first_still_reads_its_refusal(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="401"):
        direct.open(f"{url}/pipelines/objects", bytes(2**24))


def test_stalled_uploads_are_bounded_in_bytes_and_time_and_block_nobody(own_api, monkeypatch):
    monkeypatch.setattr("tritonpipe.rest.uploads._ALL_BODIES_BYTES", 2500)
    url, headers = own_api(max_body_bytes=1000), (WITH_KEY, "Content-Length: 1000")

    def status(text):
        return httpx.post(f"{url}/pipelines/vectors", content=text, headers={"x-api-key": KEY})

    with begun(url, "/pipelines/objects", *headers) as stalled:
        stalled.sendall(bytes(999))
        wait_until(lambda: status("film " * 199).status_code == 503)
        assert status("film").status_code == 200
    wait_until(lambda: status("film " * 199).status_code == 200)
    monkeypatch.setattr("tritonpipe.rest.uploads._PATIENCE_SECONDS", 0.05)
    with begun(url, "/pipelines/objects", *headers) as stalled:
        assert reply_on(stalled) == (408, {"error": "the body came too slowly"})


def test_a_full_pipeline_answers_503_while_the_others_go_on(api, tmp_path):
    with ThreadPoolExecutor(9) as pool:
        held = pool.submit(api.post, "/pipelines/vectors", content=f"hold {tmp_path}")
        try:
            wait_until((tmp_path / "held").exists)
            body = {"model": "vectors", "input": ["good"] * 4}
            more = [pool.submit(api.post, "/v1/embeddings", json=body) for _ in range(8)]
            refused = next(as_completed(more)).result()
            assert api.post("/v2/rerank", json={"query": "a", "documents": ["b"]}).is_success
        finally:
            (tmp_path / "go").touch()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert refused.json()["error"]["type"] == "server_error"
    assert held.result().is_success


def test_a_request_id_reaches_both_logs_and_comes_back(api, rest_server):
    reply = api.post("/pipelines/vectors", content="refuse", headers={"X-Request-ID": 'a "1"'})
    assert reply.headers["X-Request-ID"] == "a__1_"
    rest_server.wait_for(r"request_failed stage=rest request_id=a__1_ .*status=400")
    rest_server.wait_for(r"request_failed .*stage=vectors_gate request_id=a__1_")
    reply = api.post("/pipelines/vectors", content="good", headers={"X-Request-ID": KEY})
    made = reply.headers["X-Request-ID"]
    assert re.fullmatch("[0-9a-f]{32}", made)
    rest_server.wait_for(rf"request stage=rest request_id={made} .*status=200")
    rest_server.wait_for(rf"stage=vectors_embedder request_id={made}")
    assert KEY not in rest_server.output


def test_a_wrong_method_gets_its_protocols_form(api):
    reply = api.get("/v1/embeddings")
    assert (reply.status_code, reply.headers["Allow"]) == (405, "POST")
    assert "no route GET /v1/embeddings" in reply.json()["error"]["message"]


def test_cors_is_off_unless_asked_for(api, own_api):
    page = {"Origin": "https://app.example"}
    assert "access-control-allow-origin" not in api.get("/health", headers=page).headers
    url = own_api(cors_origins=["https://app.example"]) + "/v1/embeddings"
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "x-api-key",
    }
    assert httpx.options(url, headers=page | asking).status_code == 200
    assert httpx.options(url, headers={"Origin": "https://b.example"} | asking).status_code == 400
    assert httpx.post(url, headers=page).headers["access-control-allow-origin"] == page["Origin"]


@pytest.mark.parametrize("key", [None, "another"])
def test_it_does_not_start_without_the_servers_key(own_api, key):
    with pytest.raises(ServerError, match="give its key with --api-key"):
        own_api(api_key=key)


def test_it_works_over_grpc_too(own_api, rest_server, vector_of):
    with httpx.Client(base_url=own_api(rest_server.urls[1]), headers={"x-api-key": KEY}) as api:
        assert api.post("/pipelines/vectors", content="bad").json()["embedding"] == vector_of("bad")
        assert api.post("/pipelines/none", content="bad").status_code == 404
        assert api.get("/health").json()["pipelines"] == ["both", "objects", "relevance", "vectors"]


def test_without_triton_every_route_answers_503():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        triton = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with serve_rest(triton, "127.0.0.1", 0, RestOptions()) as url:
            replies = [httpx.get(url + path) for path in ("/health", "/v1/models", "/openapi.json")]
            replies.append(httpx.post(f"{url}/pipelines/objects", content="a"))
    assert {(it.status_code, it.headers["Retry-After"]) for it in replies} == {(503, "1")}
    assert all("no answer from" in reply.text for reply in replies)


@pytest.mark.server
def test_a_busy_port_is_reported_before_anything_starts(folder):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        free = [f"--{name}-port=0" for name in ("http", "grpc", "metrics")]
        done = tritonpipe("serve", *free, "--rest", f"--rest-port={port}", cwd=folder)
        assert (done.returncode, "choose another with --rest-port" in done.stderr) == (1, True)
        with (
            pytest.raises(ServerError, match=f"port {port} on 127.0.0.1 is already in use"),
            serve_rest(f"http://127.0.0.1:{port}", "127.0.0.1", port, RestOptions()),
        ):
            pass
