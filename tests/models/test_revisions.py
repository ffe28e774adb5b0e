from hashlib import sha256

import pytest

from tritonpipe.contract.settings import DetectorNetwork
from tritonpipe.models.revisions import weights_revision

FILES = {
    "net.onnx": b"graph",
    "own.pth": b"state",
    "folder/config.json": b"{}",
    "folder/model-00001-of-00002.safetensors": b"one",
    "folder/model-00002-of-00002.safetensors": b"two",
    "folder/pytorch_model.bin": b"not loaded",
}


@pytest.mark.parametrize(
    ("keys", "hashed"),
    [
        ({"model": "net.onnx"}, b"graph"),
        ({"model": "torchvision:ssd300_vgg16", "weights": "own.pth"}, b"state"),
        ({"model": "folder"}, b"onetwo"),
    ],
)
def test_local_weights_are_named_by_their_hash(tmp_path, keys, hashed):
    (tmp_path / "folder").mkdir()
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)
    expected = f"sha256:{sha256(hashed).hexdigest()}"
    assert weights_revision(DetectorNetwork(**keys), tmp_path) == expected


def test_a_hub_model_is_named_by_the_commit_of_its_branch(tmp_path, monkeypatch):
    commit, repo = "ab" * 20, tmp_path / "models--maker--net"
    (repo / "snapshots" / commit).mkdir(parents=True)
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (repo / "snapshots" / commit / name).write_text("{}")
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert weights_revision(DetectorNetwork(model="maker/net"), tmp_path) == commit
