"""Takes the markup out of text from web pages."""

import html
import re

from tritonpipe import InvalidInput


def clean(text: str) -> str:
    words = html.unescape(re.sub(r"<[^<>]*>", " ", text)).split()
    if not words:
        raise InvalidInput("there is no text outside the markup")
    return " ".join(words)
