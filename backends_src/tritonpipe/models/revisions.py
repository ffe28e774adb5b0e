"""Names the exact weights that a model's name stands for at this moment."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from tritonpipe.contract.settings import DetectorNetwork, ModelSettings
from tritonpipe.models.hub import WEIGHT_FILES, network_folder
from tritonpipe.models.sources import is_local, locate
from tritonpipe.models.torchvision_zoo import state_dict_file


def weights_revision(settings: ModelSettings, root: Path) -> str:
    """A hub model's commit. For any other, `sha256:` and the hash of its weight files."""
    source = locate(settings, root, weights=True)
    if source.kind == "torchvision" and isinstance(settings, DetectorNetwork):
        return _sha256([state_dict_file(source, settings.weights, root)])
    if not is_local(settings.model, root):
        return source.path.name  # The hub's cache names a snapshot's folder by its commit.
    if not source.path.is_dir():
        return _sha256([source.path])
    shards = (sorted(network_folder(source.path).glob(pattern)) for pattern in WEIGHT_FILES)
    return _sha256(next(filter(None, shards), []))


def _sha256(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while chunk := file.read(2**20):
                digest.update(chunk)
    return f"sha256:{digest.hexdigest()}"
