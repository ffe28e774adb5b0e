"""The names, types and shapes of shared tensors. Shapes leave out the batch dimension."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Tensor:
    name: str
    datatype: str
    """As the KServe protocol spells it: BYTES, FP32, INT64…"""
    dims: tuple[int, ...]
    optional: bool = False

    def as_optional(self) -> Self:
        return replace(self, optional=True)


IMAGE = Tensor("IMAGE", "BYTES", (1,))
PIXELS = Tensor("PIXELS", "UINT8", (-1, -1, 3))
PIXELS_BGR = Tensor("PIXELS_BGR", "UINT8", (-1, -1, 3))
IMAGE_SIZE = Tensor("IMAGE_SIZE", "INT32", (2,))

# The pictures of one request differ in size, so each travels as a flat row of RGB bytes.
PICTURE = Tensor("picture", "UINT8", (-1,))
PICTURE_SIZE = Tensor("picture_size", "INT32", (2,))
PREPROCESSED = (PICTURE, PICTURE_SIZE, IMAGE_SIZE)
# How the preprocess stage shrinks pictures, as JSON. The prefix keeps it clear of users' names.
FRAMING = Tensor("tritonpipe.framing", "BYTES", (1,))

# The input of an image classifier or embedder, and a classifier's scores.
CROP = Tensor("tritonpipe.crop", "UINT8", (-1, -1, 3))
CLASS_SCORES = Tensor("tritonpipe.class_scores", "FP32", (-1,))

# Comes with the crops of a cascade, whose number differs from that of the request's items. Every
# row of CROP then has room for the same number of crops, one below the other, and this says how
# many it holds. The rows are filled in turn, whichever picture a crop is from. The network answers
# with a vector in the place of each crop, end to end.
CROP_COUNT = Tensor("tritonpipe.crop_count", "INT32", (1,))
VECTORS = Tensor("tritonpipe.vectors", "FP32", (-1,))
# JSON: for each `crops` entry, the indices of the cropped detections, and how many were left out.
CHOSEN = Tensor("tritonpipe.chosen", "BYTES", (1,))

NUM_DETECTIONS = Tensor("num_detections", "FP32", (1,))
DETECTION_SCORES = Tensor("detection_scores", "FP32", (-1,))
DETECTION_CLASSES = Tensor("detection_classes", "FP32", (-1,))
DETECTION_BOXES = Tensor("detection_boxes", "FP32", (-1, 4))
SSD_LAYERS = (NUM_DETECTIONS, DETECTION_SCORES, DETECTION_CLASSES, DETECTION_BOXES)

DETECTIONS = Tensor("DETECTIONS", "BYTES", (1,))
BOXES = Tensor("BOXES", "FP32", (-1, 4))
SCORES = Tensor("SCORES", "FP32", (-1,))
CLASS_IDS = Tensor("CLASS_IDS", "INT32", (-1,))
COUNT = Tensor("COUNT", "INT32", (1,))
DETECTION_RESULTS = (DETECTIONS, BOXES, SCORES, CLASS_IDS, COUNT)

FASTDEPLOY_INPUT = Tensor("INPUT", "UINT8", (-1, -1, 3))
YOLOV5_RESULT = Tensor("detction_result", "BYTES", (-1,))  # FastDeploy's own spelling.
PPDET_RESULT = Tensor("DET_RESULT", "BYTES", ())

TEXT = Tensor("TEXT", "BYTES", (1,))
TEXT_PAIR = Tensor("TEXT_PAIR", "BYTES", (1,), optional=True)
TEXTS = (TEXT, TEXT_PAIR)

TOKEN_IDS = Tensor("token_ids", "INT64", (-1,))
ATTENTION_MASK = Tensor("attention_mask", "INT64", (-1,))
TOKEN_TYPE_IDS = Tensor("token_type_ids", "INT64", (-1,), optional=True)
POSITION_IDS = Tensor("position_ids", "INT64", (-1,), optional=True)
TRUNCATED = Tensor("truncated", "BOOL", (1,))
PREDICTIONS = Tensor("predictions", "FP32", (-1,))
# How many token sequences each item became. `text.sequences.SequenceLayout` says how they travel.
SEQUENCE_COUNT = Tensor("tritonpipe.sequence_count", "INT32", (1,), optional=True)

# For models that predict at each position. Those that are not wanted get zeros, and cost less.
WANTED = Tensor("wanted", "BOOL", (-1,), optional=True)
OFFSETS = Tensor("offsets", "INT32", (-1, 2))
TOKEN_PREDICTIONS = Tensor(PREDICTIONS.name, "FP32", (-1, -1))
TOKENS = Tensor("tokens", "INT64", (-1,))

LABEL = Tensor("LABEL", "BYTES", (1,))
SCORE = Tensor("SCORE", "FP32", (1,))
RESULT = Tensor("RESULT", "BYTES", (1,))
CLASSIFICATION_RESULTS = (LABEL, SCORE, RESULT)

SHARED = tuple(value for value in list(vars().values()) if isinstance(value, Tensor))
"""No custom step may give these names to outputs of its own."""

# These are reserved only by the tasks that list them in `own_tensors`, since custom steps of other
# tasks already use the names.
CLASS_ID = Tensor("CLASS_ID", "INT32", (1,))
EMBEDDING = Tensor("EMBEDDING", "FP32", (-1,))
TOKEN_COUNT = Tensor("TOKEN_COUNT", "INT32", (1,))
ANSWER = Tensor("ANSWER", "BYTES", (1,))
# For a pipeline that has no JSON in which to say that it cut a text.
TRUNCATED_OUTPUT = Tensor("TRUNCATED", "BOOL", (1,))


def for_entry(tensor: Tensor, entry: str) -> Tensor:
    """A cascade has one such tensor for each entry of its `crops`."""
    return replace(tensor, name=f"{tensor.name}.{entry}")


@cache
def numpy_type(datatype: str) -> np.dtype[Any]:
    return np.dtype("object" if datatype == "BYTES" else datatype.lower().replace("fp", "float"))
