"""A plain HTTP API in front of a server: uploads and JSON, OpenAI's embeddings, Cohere's rerank.

This file imports no web library, so commands can read the defaults without the `rest` extra.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tritonpipe.contract.settings import PictureLimits


@dataclass(frozen=True)
class RestOptions:
    api_key: str | None = field(default=None, repr=False)
    """What callers must send, and what is sent on to Triton."""
    cors_origins: Sequence[str] = ()
    max_body_bytes: int = PictureLimits().max_image_bytes
    access_log: bool = False
    show: Callable[[str], None] = field(default=lambda line: None)
