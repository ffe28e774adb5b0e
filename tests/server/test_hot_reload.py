"""The calls that a reload makes, recorded with no server. test_watch.py uses a real Triton."""

import re

from tests.support.plain import chain, model
from tritonpipe.repository.check import check_repository
from tritonpipe.repository.reading import read_repository
from tritonpipe.server.hot_reload import HotReload, without_temp_prefix
from tritonpipe.server.snapshots import Snapshot, copy_tree, fingerprint


class Recorder:
    def __init__(self, live):
        self._live, self.loaded, self.unloaded, self.problems = live, [], [], []

    def load(self, name):
        self.loaded.append(name)
        self.problems += check_repository(self._live)

    def unload(self, name):
        self.unloaded.append(name)


def snapshot(folder, shift):
    for name in ("encode", "decode"):
        model(folder, name, f"x + {shift}")
    models = read_repository(chain(folder, "codec", "encode", "decode"))
    return Snapshot(folder, models, {name: fingerprint(m, folder) for name, m in models.items()})


def test_temporary_names_are_legal_in_every_triton_and_hidden_from_the_user(tmp_path):
    old, new, live = snapshot(tmp_path / "old", 1), snapshot(tmp_path / "new", 2), tmp_path / "live"
    copy_tree(old.folder, live)
    triton = Recorder(live)
    HotReload(triton, live, old, new).apply()

    temporary = sorted(set(triton.loaded) - new.models.keys())
    assert [without_temp_prefix(name) for name in temporary] == ["decode", "encode"]
    assert all(re.fullmatch(r"[A-Za-z0-9_.-]+", name) for name in temporary)
    assert triton.problems == []
    assert sorted(triton.unloaded) == temporary
    assert read_repository(live).keys() == new.models.keys()


def test_a_users_model_is_not_taken_for_a_temporary_one():
    message = "Reloaded reloading-encode, reloading-0123abcd-decode."
    assert without_temp_prefix(message) == message
