import pytest

from tritonpipe.console.target import (
    HomeServer,
    Target,
    is_loopback,
    metrics_url_beside,
    model_route,
)
from tritonpipe.errors import ConfigError, InvalidInput

START = Target.at("triton.test:9000", "http://triton.test:9002/metrics", "secret\n")


@pytest.mark.parametrize(
    ("address", "url", "metrics"),
    [
        (" Other.TEST ", "http://other.test:80", "http://other.test:82/metrics"),
        ("other.test:7", "http://other.test:7", "http://other.test:82/metrics"),
        ("https://other.test/a/", "https://other.test:80/a", "https://other.test:82/metrics"),
        ("[::1]", "http://[::1]:80", "http://[::1]:82/metrics"),
    ],
)
def test_an_address_is_read_as_people_type_it(address, url, metrics):
    assert HomeServer(START, locked=False).resolve(address, " 80", 82) == Target(url, metrics)


@pytest.mark.parametrize("url", ["a.test:1", "https://a.test/b c", "http://[::1]:5/"])
def test_the_home_servers_own_fields_resolve_to_it(url):
    start = Target.at(url, metrics_url_beside(url))
    fields = (start.address, start.http_port, start.metrics_port)
    assert HomeServer(start, locked=True).resolve(*fields) is start


@pytest.mark.parametrize(
    ("address", "port", "problem"),
    [
        ("", 80, "expected HOST"),
        ("a b", 80, "expected HOST"),
        ("a.test:99999", 80, "expected HOST"),
        ("file:///a", 80, "expected HOST"),
        ("a.test/?b", 80, "expected HOST"),
        ("me:password@a.test", 80, "^an address can't hold a user name or a password$"),
        ("grpc://a.test", 80, "speaks HTTP"),
        ("a.test", "", "HTTP port must be"),
        ("a.test", 65536, "HTTP port must be"),
    ],
)
def test_a_bad_address_is_named(address, port, problem):
    with pytest.raises(InvalidInput, match=problem):
        HomeServer(START, locked=False).resolve(address, port, 82)


@pytest.mark.parametrize(
    "fields",
    [
        ("other.test", 9000),
        ("triton.test", 9001),
        ("https://triton.test", 9000),
        ("triton.test/a", 9000),
    ],
)
def test_another_server_gets_no_key_and_is_refused_when_the_page_is_open_to_others(fields):
    assert HomeServer(START, locked=False).resolve(*fields, 9002).headers == {}
    with pytest.raises(InvalidInput, match=r"talks only to http://triton\.test:9000$"):
        HomeServer(START, locked=True).resolve(*fields, 9002)


def test_another_metrics_port_keeps_the_key_unless_the_page_is_open_to_others():
    moved = HomeServer(START, locked=False).resolve("triton.test", 9000, 9003)
    assert (moved.metrics_port, moved.headers) == (9003, {"x-api-key": "secret"})
    assert "secret" not in repr(moved)
    with pytest.raises(InvalidInput, match="talks only to"):
        HomeServer(START, locked=True).resolve("triton.test", 9000, 9003)


@pytest.mark.parametrize(
    ("fields", "metrics"),
    [
        (("triton.test:7000", 9000, 9002), "http://triton.test:7002/metrics"),
        (("triton.test", 7000, 9002), "http://triton.test:7002/metrics"),
        (("triton.test:7000", 9000, 7500), "http://triton.test:7500/metrics"),
        (("other.test", 9000, 9002), "http://other.test:9002/metrics"),
    ],
)
def test_metrics_follow_to_another_server_unless_their_port_was_typed(fields, metrics):
    assert HomeServer(START, locked=False).resolve(*fields, START).metrics_url == metrics


def test_a_key_that_no_header_can_carry_is_refused_without_being_quoted():
    with pytest.raises(ConfigError) as caught:
        Target.at("a.test", "a.test", "sec\nret")
    assert "sec" not in str(caught.value)


def test_the_metrics_port_is_two_above_the_http_port_or_else_tritons():
    assert metrics_url_beside("a.test:9000") == "http://a.test:9002/metrics"
    assert metrics_url_beside("https://a.test/b") == "https://a.test:8002/metrics"


def test_a_models_name_cannot_leave_its_route():
    assert model_route("../a?b", "1/c") == "/v2/models/..%2Fa%3Fb/versions/1%2Fc"
    for name in ("", ".."):
        with pytest.raises(InvalidInput):
            model_route(name, "")


def test_only_this_machine_is_loopback():
    assert all(map(is_loopback, ["127.0.0.1", "127.1.2.3", "::1", "[::1]", "LocalHost"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "", "192.0.2.1", "localhost.test"]))
