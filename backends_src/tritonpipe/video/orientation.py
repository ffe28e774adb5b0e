"""How a phone was held, from the display matrix of its video."""

from dataclasses import dataclass
from typing import Self

import av
import cv2
import numpy as np
from av.sidedata.sidedata import Type

from tritonpipe.contract.tensors import Array


@dataclass(frozen=True)
class Orientation:
    sideways: bool = False
    """Whether rows become columns. The flips come after that."""
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self:
        """To the nearest quarter turn. A front camera's matrix may mirror as well."""
        matrix = frame.side_data.get(Type.DISPLAYMATRIX)
        if matrix is None:
            return cls()
        # A stored pixel (x, y) is shown at (a·x + c·y, b·x + d·y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def upright(self, pixels: Array) -> Array:
        if self.sideways:
            pixels = cv2.transpose(pixels)
        if self.flip_x or self.flip_y:
            pixels = cv2.flip(pixels, -1 if self.flip_x and self.flip_y else int(self.flip_x))
        return pixels
