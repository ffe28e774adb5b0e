"""Detection and text ensembles for NVIDIA Triton, and a client for them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tritonpipe.contract.results import (
    Classification,
    Detection,
    Detections,
    Entities,
    Entity,
    Filler,
    Fillers,
    LabelScore,
)
from tritonpipe.errors import InvalidInput, ServerError, TritonpipeError, Unavailable
from tritonpipe.vision.parsing import PictureSize

if TYPE_CHECKING:
    from tritonpipe.client.client import Client
    from tritonpipe.video.job import VideoFrame

__all__ = [
    "Classification",
    "Client",
    "Detection",
    "Detections",
    "Entities",
    "Entity",
    "Filler",
    "Fillers",
    "InvalidInput",
    "LabelScore",
    "PictureSize",
    "ServerError",
    "TritonpipeError",
    "Unavailable",
    "VideoFrame",
]
_LAZY = {"Client": "tritonpipe.client.client", "VideoFrame": "tritonpipe.video.job"}


def __getattr__(name: str) -> Any:
    # Every stage process imports this package, and none of them should pay for the client.
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
