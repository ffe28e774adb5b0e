import hashlib

import pytest
from torchvision.models import get_model_weights

from tritonpipe.errors import ModelError
from tritonpipe.models.torchvision_zoo import ARCHITECTURES, download


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_published_weights_are_torchvisions(name):
    assert ARCHITECTURES[name].url == get_model_weights(name).DEFAULT.url


def test_a_download_is_checked_and_then_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    published = tmp_path / f"net-{hashlib.sha256(b'weights').hexdigest()[:8]}.pth"
    published.write_bytes(b"weigh")
    with pytest.raises(ModelError, match="damaged"):
        download(published.as_uri())
    published.write_bytes(b"weights")
    download(published.as_uri())
    published.unlink()
    assert download(published.as_uri()).read_bytes() == b"weights"
