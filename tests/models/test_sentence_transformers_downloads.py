"""The files of an embedding model, from a stand-in for the hub's client."""

import shutil
from fnmatch import fnmatch
from types import SimpleNamespace

import pytest
from huggingface_hub.errors import CachedRepoTreeNotFoundError

from tests.support.tiny_vectors import save_embedding_model
from tritonpipe.contract.settings import ModelSettings
from tritonpipe.errors import ModelError
from tritonpipe.models.sentence_transformers import describe_embedder

NETWORK = ["config.json", "model.safetensors", "tokenizer.json"]


class Hub:
    def __init__(self, remote, cache):
        self.remote, self.cache = remote, cache
        self.online, self.listed = True, False

    def files(self, folder):
        return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}

    def snapshot_download(self, repo_id, *, allow_patterns, ignore_patterns, **options):
        if self.online and not options.get("local_files_only"):
            self.listed = True
            for name in self.files(self.remote):
                allowed = any(fnmatch(name, pattern) for pattern in allow_patterns)
                if allowed and not any(fnmatch(name, pattern) for pattern in ignore_patterns):
                    self.hf_hub_download(repo_id, name)
        return str(self.cache)

    def hf_hub_download(self, repo_id, name, **options):
        if not self.online:
            raise OSError("no network")
        (self.cache / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.remote / name, self.cache / name)

    def try_to_load_from_cache(self, repo_id, name, **options):
        return name if (self.cache / name).exists() else None

    def get_cached_repo_tree(self, repo_id, **options):
        if not self.listed:
            raise CachedRepoTreeNotFoundError("no list")
        return [SimpleNamespace(path=name) for name in self.files(self.remote)]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(save_embedding_model(tmp_path / "remote", dense=4), tmp_path / "cache")
    for name in vars(Hub).keys() - {"files"}:
        if not name.startswith("_"):
            monkeypatch.setattr(f"huggingface_hub.{name}", getattr(hub, name))
    return hub


def describe(hub):
    return describe_embedder(ModelSettings(model="some/model"), hub.cache.parent, weights=True)


@pytest.mark.parametrize("cached", [[], NETWORK, [*NETWORK, "modules.json"]])
def test_whatever_the_cache_holds_it_is_completed_and_then_needs_no_network(hub, cached):
    for name in cached:
        hub.hf_hub_download("some/model", name)
    needed = hub.files(hub.remote)
    shutil.copytree(hub.remote / "2_Dense", hub.remote / "onnx")
    card = describe(hub)
    assert hub.files(hub.cache) == needed
    assert card.layers[0].weights == hub.cache / "2_Dense" / "model.safetensors"
    hub.online = False
    assert describe(hub) == card


def test_a_network_in_a_subfolder_is_fetched(hub):
    (hub.remote / "0_Transformer").mkdir()
    for name in NETWORK:
        shutil.move(hub.remote / name, hub.remote / "0_Transformer")
    modules = hub.remote / "modules.json"
    modules.write_text(modules.read_text().replace('""', '"0_Transformer"'))
    assert hub.files(describe(hub).folder) == set(NETWORK)


def test_a_model_with_no_transformer_is_refused_by_its_module(hub):
    (hub.remote / "config.json").unlink()
    modules = hub.remote / "modules.json"
    modules.write_text(modules.read_text().replace(".Transformer", ".StaticEmbedding"))
    with pytest.raises(ModelError, match=r"module sentence_.*\.StaticEmbedding is not implemented"):
        describe(hub)


def test_with_no_network_a_cache_of_the_weights_alone_is_not_taken_for_a_plain_encoder(hub):
    for name in NETWORK:
        hub.hf_hub_download("some/model", name)
    hub.online = False
    with pytest.raises(ModelError, match=r"the cache lacks modules\.json; run `tritonpipe fetch`"):
        describe(hub)
