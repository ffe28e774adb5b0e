"""Downloads, from a stand-in for the hub's client."""

from fnmatch import fnmatch
from types import SimpleNamespace

import pytest
import yaml

from tritonpipe.errors import ModelError
from tritonpipe.repository.reading import read_repository
from tritonpipe.repository.spec_file import find_spec
from tritonpipe.server.serving import runtime_copy
from tritonpipe.server.weights import fetch_weights

FILES = {
    "config.json": b"{}".ljust(100),
    "vocab.txt": bytes(400),
    "model.safetensors": bytes(2000),
    "pytorch_model.bin": bytes(9000),
}


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    def snapshot_download(repo_id, *, allow_patterns, tqdm_class=None, **options):
        folder = tmp_path / "cache" / repo_id
        if repo_id == "some/typo":
            raise OSError("404 Not Found")
        names = [n for n in FILES if any(fnmatch(n, pattern) for pattern in allow_patterns)]
        missing = [name for name in names if not (folder / name).exists()]
        if options.get("dry_run"):
            return [
                SimpleNamespace(filename=n, file_size=len(FILES[n]), will_download=n in missing)
                for n in names
            ]
        for name in () if options.get("local_files_only") else missing:
            folder.mkdir(parents=True, exist_ok=True)
            tqdm_class(total=0, unit="B").update((folder / name).write_bytes(FILES[name]))
        return str(folder)

    def fetch(*names):
        pipelines = {
            f"p{n}": {"task": "text-classification", "model": name} for n, name in enumerate(names)
        }
        (tmp_path / "pipelines.yaml").write_text(yaml.safe_dump({"pipelines": pipelines}))
        with runtime_copy(find_spec(tmp_path), "cpu") as repository:
            return fetch_weights(read_repository(repository).values(), tmp_path)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    return fetch


def test_all_models_share_one_bar_and_cached_ones_show_none(fetch, capsys):
    places = fetch("some/one", "some/two", "some/one")
    assert [(place / "model.safetensors").exists() for place in places.values()] == [True, True]
    shown = capsys.readouterr()
    [bar] = shown.err.strip().splitlines()
    assert (shown.out, "5.0/5.0 kB" in bar) == ("", True)
    assert fetch("some/one", "some/two") == places
    assert capsys.readouterr() == ("", "")


def test_a_model_that_the_hub_lacks_is_named(fetch):
    with pytest.raises(ModelError, match=r"^p0_classifier: some/typo: .*404 Not Found"):
        fetch("some/typo")
