"""What a user's parser is given, beside the network's outputs."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from tritonpipe.contract.tensors import Array
from tritonpipe.vision.framing import Placement


@dataclass(frozen=True)
class PictureSize:
    """The picture's size in pixels, as a viewer shows it."""

    height: int
    width: int
    placement: Placement

    def from_input(self, boxes: ArrayLike) -> Array:
        """Boxes [...,4], x1 y1 x2 y2, from pixels of the network's input to the picture's."""
        return self.placement.to_picture(boxes) * ((self.width, self.height) * 2)
