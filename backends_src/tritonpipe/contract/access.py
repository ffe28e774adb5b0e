"""What an API key may be, and how a request carries it."""

import re

from tritonpipe.errors import ConfigError

API_KEY_VARIABLE = "TRITONPIPE_API_KEY"
API_KEY_HEADER = "x-api-key"
GRPC_API_KEY_HEADER = f"triton-grpc-protocol-{API_KEY_HEADER}"
"""Triton looks for a gRPC key under this prefix."""


def clean_key(key: str) -> str:
    """The key without the line end that a secret's file has. The error never quotes it."""
    if not re.fullmatch(r"[ -~]{1,1024}", key := key.strip()):
        raise ConfigError("the API key must be 1 to 1024 printable ASCII characters")
    return key
