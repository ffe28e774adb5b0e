"""Instance segmentation: detection in which each object also has a mask."""

from tritonpipe.contract.tensors import Tensor
from tritonpipe.tasks.detection import ObjectDetection

# What the detector stage gives beside the four SSD layers.
MASK_COEFFICIENTS = Tensor("tritonpipe.mask_coefficients", "FP32", (-1, -1))
PROTOTYPES = Tensor("tritonpipe.prototypes", "INT16", (-1,))
"""One picture's [K,h,w], flat. The coefficients carry the scale of each."""
PROTOTYPE_LAYOUT = Tensor("tritonpipe.prototype_layout", "INT32", (9,))
"""K, h and w; the canvas's height and width; the picture's height, width, top and left on it."""


class InstanceSegmentation(ObjectDetection):
    own_tensors = (MASK_COEFFICIENTS, PROTOTYPES, PROTOTYPE_LAYOUT)
