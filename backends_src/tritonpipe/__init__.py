"""Vision and text ensembles for NVIDIA Triton, and a client for them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tritonpipe.contract.results import Classification, Detection, Detections, LabelScore
from tritonpipe.contract.rle import Mask
from tritonpipe.errors import InvalidInput, ServerError, TritonpipeError, Unavailable
from tritonpipe.vision.framing import PictureSize

if TYPE_CHECKING:
    from tritonpipe.client.async_client import AsyncClient
    from tritonpipe.client.client import Client
    from tritonpipe.tasks.fill_mask import Filler, Fillers
    from tritonpipe.tasks.image_classification import ClassScore, ImageLabels
    from tritonpipe.tasks.image_embedding import Embedding
    from tritonpipe.tasks.question_answering import Answer, Answers
    from tritonpipe.tasks.rerank import RankedDocument, Relevance
    from tritonpipe.tasks.text_embedding import TextEmbedding
    from tritonpipe.tasks.token_classification import Entities, Entity
    from tritonpipe.video.job import VideoFrame
    from tritonpipe.vision.tracking import Tracker

__all__ = [
    "Answer",
    "Answers",
    "AsyncClient",
    "ClassScore",
    "Classification",
    "Client",
    "Detection",
    "Detections",
    "Embedding",
    "Entities",
    "Entity",
    "Filler",
    "Fillers",
    "ImageLabels",
    "InvalidInput",
    "LabelScore",
    "Mask",
    "PictureSize",
    "RankedDocument",
    "Relevance",
    "ServerError",
    "TextEmbedding",
    "Tracker",
    "TritonpipeError",
    "Unavailable",
    "VideoFrame",
]
_LAZY = {
    "Answer": "tasks.question_answering",
    "Answers": "tasks.question_answering",
    "AsyncClient": "client.async_client",
    "ClassScore": "tasks.image_classification",
    "Client": "client.client",
    "Embedding": "tasks.image_embedding",
    "Entities": "tasks.token_classification",
    "Entity": "tasks.token_classification",
    "Filler": "tasks.fill_mask",
    "Fillers": "tasks.fill_mask",
    "ImageLabels": "tasks.image_classification",
    "RankedDocument": "tasks.rerank",
    "Relevance": "tasks.rerank",
    "TextEmbedding": "tasks.text_embedding",
    "Tracker": "vision.tracking",
    "VideoFrame": "video.job",
}


def __getattr__(name: str) -> Any:
    # Every stage process imports this package, and none of them should pay for the client.
    if name in _LAZY:
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
