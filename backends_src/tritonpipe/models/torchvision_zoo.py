"""torchvision's SSDs, and their published weights."""

import hashlib
import shutil
import tempfile
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import wrap_file

from tritonpipe.contract.settings import DetectorModel
from tritonpipe.contract.values import unknown
from tritonpipe.errors import ModelError, gist
from tritonpipe.machine import cache_folder
from tritonpipe.models.card import DetectorCard
from tritonpipe.models.families import SSD300, SSDLITE320, Family
from tritonpipe.models.sources import ModelSource, existing
from tritonpipe.vision.coco import COCO91


@dataclass(frozen=True)
class Architecture:
    family: Family
    url: str


_PUBLISHED = "https://download.pytorch.org/models/"
ARCHITECTURES = {
    "ssd300_vgg16": Architecture(SSD300, _PUBLISHED + "ssd300_vgg16_coco-b556d3b4.pth"),
    "ssdlite320_mobilenet_v3_large": Architecture(
        SSDLITE320, _PUBLISHED + "ssdlite320_mobilenet_v3_large_coco-a79551df.pth"
    ),
}


def describe(source: ModelSource, settings: DetectorModel) -> DetectorCard:
    family = _architecture(source).family
    outputs = ("cls_logits", "bbox_regression")
    return DetectorCard(
        source, family, outputs, family.framing, family.scaling, family.iou_threshold, COCO91
    )


def state_dict_file(source: ModelSource, weights: str | None, root: Path) -> Path:
    """The user's `weights`, or else the published ones."""
    return existing(root, weights) if weights else download(_architecture(source).url)


def download_target(url: str) -> Path:
    return cache_folder() / url.rpartition("/")[2]


def download(url: str) -> Path:
    """Download a file once, and check it against the SHA-256 prefix that ends its name."""
    target = download_target(url)
    if target.exists():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            partial = Path(scratch) / target.name
            _save(url, partial)
            digest = hashlib.sha256(partial.read_bytes()).hexdigest()
            if not digest.startswith(target.stem.rpartition("-")[2]):
                raise ModelError(f"the download of {url} is damaged; try again")
            return partial.replace(target)
    except OSError as error:
        raise ModelError(
            f"can't download {url}: {gist(error)}; or name a state-dict file in `weights`"
        ) from error


def _save(url: str, path: Path) -> None:
    with urllib.request.urlopen(url, timeout=60) as reply, path.open("wb") as file:
        total = int(reply.headers.get("Content-Length", 0))
        with wrap_file(reply, total, description=path.name, console=Console(stderr=True)) as body:
            shutil.copyfileobj(body, file)


def _architecture(source: ModelSource) -> Architecture:
    name = str(source.path).lower()
    if name not in ARCHITECTURES:
        problem = unknown("torchvision model", name, ARCHITECTURES)
        raise ModelError(f"{problem} (there are {' and '.join(ARCHITECTURES)})")
    return ARCHITECTURES[name]
