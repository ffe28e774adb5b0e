"""What an API key may be."""

import re

from tritonpipe.errors import ConfigError


def clean_key(key: str) -> str:
    """Less the line end that a secret's file has. The error must not quote it."""
    if not re.fullmatch(r"[ -~]{1,1024}", key := key.strip()):
        raise ConfigError("the API key must be 1 to 1024 printable ASCII characters")
    return key
