"""Dead and hung stages and servers, and the end of `serve` itself."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import requests

from tests.support.plain import (
    alive,
    ask,
    chain,
    files_of,
    model,
    stages_of,
    triton_of,
    under_load,
    until,
)
from tests.support.server import FREE_PORTS, Server, tritonpipe
from tritonpipe import Client, Unavailable

BACK = "ready again"

pytestmark = pytest.mark.server


def test_each_stage_and_then_triton_is_killed_under_load_and_every_answer_is_right(tmp_path):
    model(tmp_path, "double", "2 * x")
    model(tmp_path, "next", "x + 1")
    chain(tmp_path, "both", "double", "next")

    def right(client, x):
        return ask(client, "both", x) == 2 * x + 1

    with Server("--repo", tmp_path) as server:
        regions = len(files_of(server.process))
        with under_load(server.urls, right, retry_for=120) as load:
            for name in ("double", "next"):
                said = server.after(stages_of(server)[name].kill, BACK)
                assert f"{name} died: its process was killed by SIGKILL" in said
                load.wait_for_every_client()
            orphans = stages_of(server).values()
            assert "Triton was killed by SIGKILL" in server.after(triton_of(server).kill, BACK)
            assert alive(orphans) == []
        assert set(load.outcomes) == {True}
        assert len(files_of(server.process)) == regions


def test_a_slow_restart_delays_no_other_and_no_number_of_deaths_ends_serve(tmp_path):
    hold = tmp_path / "hold"
    model(tmp_path / "m", "slow", top=f"while os.path.exists({str(hold)!r}): time.sleep(0.05)")
    with Server("--repo", model(tmp_path / "m", "quick")) as server, Client(server.url) as client:
        hold.touch()
        server.after(stages_of(server)["slow"].kill, "Restarting slow")
        for _ in range(6):
            server.after(stages_of(server)["quick"].kill, f"quick is {BACK}")
        assert ask(client, "quick", 1) == 1
        server.after(hold.unlink, f"slow is {BACK}")
        assert ask(client, "slow", 2) == 2


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hangs")
    model(folder, "silent", first="time.sleep(float(x[0, 0]))")
    model(
        folder,
        "telling",
        top="from tritonpipe.contract.activity import at_work",
        first="with at_work(): time.sleep(float(x[0, 0]))",
    )
    spin = "end = time.time() + x[0, 0]\n        while time.time() < end: pass"
    model(folder, "busy", first=spin, config="")
    queue = "dynamic_batching { default_queue_policy { max_queue_size: 3 } }"
    chain(model(folder, "narrow", first="time.sleep(0.1)", config=queue), "outer", "narrow")
    with Server("--repo", folder, "--hang-after=2") as running:
        yield running


def test_a_stage_that_is_working_is_left_alone(server):
    with Client(server.url, retry_for=0) as client, ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda x: ask(client, "busy", x), [5, 0, 0])) == [5, 0, 0]


def test_refused_and_abandoned_requests_do_not_look_like_waiting_work(server):
    mark, names = len(server.output), ["narrow", "narrow", "outer", "outer"] * 15

    def call(url, name):
        with Client(url, timeout=0.25, retry_for=0) as client:
            ask(client, name, 0)

    with ThreadPoolExecutor(30) as pool:
        calls = [pool.submit(call, *pair) for pair in zip(server.urls * 30, names, strict=True)]
    assert any(isinstance(call.exception(), Unavailable) for call in calls)
    time.sleep(4)  # Long enough for a hang to be declared.
    assert "hung" not in server.output[mark:]


@pytest.mark.parametrize(("name", "count"), [("telling", 1), ("silent", 20)])
def test_a_blocked_stage_is_restarted_and_its_requests_end(server, name, count):
    with Client(server.url, retry_for=0) as client, ThreadPoolExecutor(count) as pool:
        mark = len(server.output)
        calls = [pool.submit(ask, client, name, 10**6) for _ in range(count)]
        server.wait_for(f"(?s){name} is hung: no answer and no CPU use.*{BACK}", after=mark)
        assert all(isinstance(call.exception(), Unavailable) for call in calls)
        assert ask(client, name, 0) == 0


def test_a_stopped_stage_and_a_stopped_triton_are_restarted(server):
    assert "busy is hung" in server.after(stages_of(server)["busy"].suspend, BACK)
    assert "Triton is hung" in server.after(triton_of(server).suspend, BACK)


def test_a_crash_loop_ends_serve_with_its_cause(tmp_path):
    gone = tmp_path / "gone"
    top = f"assert not os.path.exists({str(gone)!r}), 'the disk is gone'"
    with Server("--repo", model(tmp_path / "m", "a", top=top)) as server:
        gone.touch()
        stages_of(server)["a"].kill()
        assert server.process.wait(200) == 1
        assert "the disk is gone" in server.output.partition("error: crash loop")[2]
        assert "Traceback" not in server.output
        assert files_of(server.process) == []


@pytest.mark.parametrize(("protocol", "count"), [(0, 3), (1, 1)], ids=["http", "grpc"])
def test_sigterm_finishes_the_requests_in_flight_in_an_ensemble(tmp_path, protocol, count):
    began, hold = tmp_path / "began", tmp_path / "hold"
    hold.touch()
    wait = (
        f"open({str(began)!r}, 'w')\n        while os.path.exists({str(hold)!r}): time.sleep(0.1)"
    )
    model(tmp_path / "m", "slow", first=wait, config="")
    repository = chain(model(tmp_path / "m", "next", "x + 1"), "both", "slow", "next")

    with Server("--repo", repository) as server, ThreadPoolExecutor() as pool:
        with Client(server.urls[protocol], retry_for=0) as client:
            answers = pool.map(lambda x: ask(client, "both", x), range(count))
            waiting = f'pending_request_count{{model="slow",version="1"}} {count - 1}'
            until(lambda: began.exists() and waiting in requests.get(server.metrics).text)
            server.process.terminate()
            server.wait_for("Stopping")
            with Client(server.url) as probe:
                until(lambda: not probe.ready())
            time.sleep(1.5)  # Left to itself, Triton would by now have closed the second queue.
            hold.unlink()
            assert list(answers) == list(range(1, count + 1))
        assert server.process.wait(60) == 0


@pytest.mark.slow
def test_sigkill_leaves_no_triton_and_the_next_start_clears_only_its_files(tmp_path):
    model(tmp_path, "a")
    with Server("--repo", tmp_path) as neighbour:
        kept = files_of(neighbour.process)
        with Server("--repo", tmp_path) as victim:
            family = psutil.Process(victim.process.pid).children(recursive=True)
            assert len(alive(family)) >= 2
            victim.process.send_signal(signal.SIGKILL)
            until(lambda: not alive(family))
        with Server("--repo", tmp_path):
            assert files_of(victim.process) == []
            assert kept and all(path.exists() for path in kept)


def test_a_model_that_dies_while_triton_completes_its_config_fails_the_start(tmp_path):
    model(tmp_path, "a", top="os._exit(3)  # auto_complete_config would come next.")
    done = tritonpipe("serve", *FREE_PORTS, "--repo", tmp_path)
    assert done.returncode == 1
    assert "died while loading: its process exited with status 3" in done.stderr
