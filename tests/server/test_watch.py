"""`serve --repo --watch`, on tiny models. test_real_stages.py has `--spec`."""

import shutil

import pytest

from tests.support.plain import ask, chain, model, stages_of, triton_of, under_load, until
from tests.support.server import Server
from tritonpipe import Client

KEPT = "old version goes on serving"


def coder(repository, shift, **decoder):
    """The two give the right answer only if their shifts are the same."""
    model(repository, "encode", f"x + {shift}")
    model(repository, "decode", f"x - {shift}", **decoder)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    coder(folder, 1)
    model(folder, "offset")
    chain(folder, "codec", "encode", "decode")
    return chain(folder, "all", "codec", "offset")


@pytest.fixture(scope="module")
def server(repository):
    with Server("--repo", repository, "--watch", "--hang-after=5") as running:
        yield running


def offset(client, x):
    return ask(client, "all", x) - x


def loaded(server):
    return under_load(server.urls, offset, clients=4, retry_for=0)


def pids(server, *names):
    """Once just these models have processes."""
    until(lambda: len(triton_of(server).children()) == len(names))
    found = stages_of(server)
    return [found[name].pid for name in names]


def test_only_the_changed_model_reloads_and_no_request_fails(server, repository):
    before = pids(server, "encode", "decode", "offset")
    with loaded(server) as load:
        server.after(lambda: model(repository, "offset", "x + 5"), r"Reloaded offset\.")
        (repository / "offset" / "1" / ".model.py.swp").write_text("an editor's")
        server.after((repository / "encode" / "config.pbtxt").touch, "No model has changed")
        server.after(lambda: model(repository, "offset"), r"Reloaded offset\.")
    assert set(load.outcomes) == {0, 5}
    assert pids(server, "encode", "decode", "offset")[:2] == before[:2]


def test_members_that_change_together_are_never_mixed(server, repository):
    with loaded(server) as load:
        server.after(lambda: coder(repository, 100), r"Reloaded encode, decode\.")
    assert set(load.outcomes) == {0}
    with Client(server.url) as client:
        assert ask(client, "encode", 1) == 101
        assert client.models() == ["all", "codec", "decode", "encode", "offset"]


def test_a_model_is_added_to_an_ensemble_and_removed_again(server, repository):
    def add():
        chain(model(repository, "more", "x + 7"), "all", "codec", "more", "offset")

    def remove():
        shutil.rmtree(chain(repository, "all", "codec", "offset") / "more")

    before = pids(server, "encode", "decode", "offset")
    with loaded(server) as load:
        server.after(add, r"Reloaded more, all\.")
        load.wait_for_every_client()
        server.after(remove, r"Reloaded all\. Unloaded more\.")
    assert set(load.outcomes) == {0, 7}
    assert pids(server, "encode", "decode", "offset") == before


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda r: model(r, "offset", config="max_bach_size: 1"), "{}/offset/config.pbtxt:"),
        (lambda r: model(r, "offset", top="import nothing"), "offset: .*named 'nothing'"),
        (lambda r: model(r, "offset", top="assert 0, 'é' * 9999"), "offset: .*é{{9999}}"),
        (lambda r: model(r, "offset", top="os._exit(3)"), "offset: "),
        (lambda r: coder(r, 9, top="1 / 0"), "decode: .*division by zero"),
        (lambda r: chain(r, "codec", "encode", "decod"), "decod"),
    ],
    ids=["config", "import", "long", "crash", "second of two", "wiring"],
)
def test_a_broken_edit_is_reported_and_the_old_version_serves(
    server, repository, tmp_path, edit, cause
):
    shutil.copytree(repository, tmp_path / "good")
    with loaded(server) as load, Client(server.url) as client:
        server.after(lambda: edit(repository), f"(?s)error: .*{cause.format(repository)}.*{KEPT}")
        assert client.ready()
        load.wait_for_every_client()
        server.after(
            lambda: shutil.copytree(tmp_path / "good", repository, dirs_exist_ok=True),
            "No model has changed",
        )
    assert set(load.outcomes) == {0}


def test_an_edit_that_never_finishes_loading_gives_way_to_the_next(server, repository, tmp_path):
    with loaded(server) as load:
        model(repository, "offset", top=f"open({str(tmp_path / 'began')!r}, 'w'); time.sleep(1e6)")
        until((tmp_path / "began").exists)
        server.after(lambda: model(repository, "offset", "x + 3"), "Reloaded")
    assert set(load.outcomes) == {0, 3}


def test_every_http_connection_is_answered_during_a_load(server, repository, tmp_path):
    hold = tmp_path / "hold"
    wait = f"open({str(hold)!r}, 'w')\nwhile os.path.exists({str(hold)!r}): time.sleep(0.05)"
    # Enough connections for each of Triton's eight HTTP threads to have some.
    with under_load([server.url], offset, clients=32, retry_for=0) as load:
        model(repository, "offset", "x + 4", top=wait)
        until(hold.exists)
        load.wait_for_every_client()
        server.after(hold.unlink, "Reloaded")
    assert 4 in load.outcomes and all(isinstance(outcome, int) for outcome in load.outcomes)


def test_a_restart_serves_the_last_version_that_worked(server, repository):
    server.after(lambda: model(repository, "offset", "x + 2"), "Reloaded")
    server.after(lambda: model(repository, "offset", top="1 / 0"), KEPT)
    pids(server, "encode", "decode", "offset")
    server.after(stages_of(server)["offset"].kill, "(?s)offset died.*ready again")
    with Client(server.url) as client:
        assert offset(client, 1) == 2
        server.after(lambda: model(repository, "offset"), "Reloaded")
        assert offset(client, 1) == 0
