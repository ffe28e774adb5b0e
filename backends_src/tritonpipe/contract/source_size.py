"""The request parameter of a caller that has shrunk its pixels itself."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from tritonpipe.contract.options import Options

SOURCE_SIZE = "source_size"


def _height_and_width(value: Any) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"([1-9][0-9]{0,8})x([1-9][0-9]{0,8})", str(value))):
        raise ValueError("expected WIDTHxHEIGHT, such as 1920x1080")
    return int(sides[2]), int(sides[1])


class PixelOptions(Options):
    source_size: Annotated[tuple[int, int], BeforeValidator(_height_and_width)] | None = None
    """The size of the picture that the pixels stand for. Boxes and minimum sizes refer to it."""
