"""The detector families: what each one's outputs look like, and its usual input.

A new family is one entry in FAMILIES and one file in `networks/heads`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tritonpipe.contract.settings import Head
from tritonpipe.vision.framing import Framing, Size

Triple = tuple[float, ...]


@dataclass(frozen=True)
class Scaling:
    """A network sees (pixel / 255 - mean) / std."""

    mean: Triple = (0, 0, 0)
    std: Triple = (1, 1, 1)


ZERO_TO_ONE = Scaling()
ZERO_TO_255 = Scaling(std=(1 / 255,) * 3)
MINUS_ONE_TO_ONE = Scaling((0.5,) * 3, (0.5,) * 3)
IMAGENET = Scaling((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
VGG = Scaling((0.48235, 0.45882, 0.40784), ZERO_TO_255.std)


@dataclass(frozen=True)
class Output:
    """One output of a network, as seen in a trial run."""

    name: str
    shape: tuple[int, ...]
    """Without the batch dimension."""
    whole: bool = False
    """Whether it held whole numbers only."""

    def __str__(self) -> str:
        return f"{self.name} [{', '.join(['B', *map(str, self.shape)])}]"


@dataclass(frozen=True)
class Fit:
    """How a family would read some outputs."""

    outputs: tuple[str, ...]
    """Their names, in the order of the decoder's arguments."""
    typical: bool = False
    """Whether the shapes are the family's own mark, rather than merely possible."""


Reader = Callable[[Sequence[Output], Size], Fit | None]


@dataclass(frozen=True)
class Family:
    head: Head
    decoder: str
    """The module in `networks.heads`."""
    read: Reader
    framing: Framing
    scaling: Scaling
    iou_threshold: float = 0.5
    per_class: int | None = None
    """The most candidates of one class that the family's reference passes on to NMS."""


def _final_layers(outputs: Sequence[Output], size: Size) -> Fit | None:
    def one(word: str, candidates: list[Output]) -> Output | None:
        named = [o for o in candidates if word in o.name.lower() and "raw" not in o.name]
        return (named or candidates)[0] if len(named or candidates) == 1 else None

    count = one("num", [o for o in outputs if o.shape in ((), (1,))])
    boxes = one("box", [o for o in outputs if o.shape[1:] == (4,)])
    rows = [o for o in outputs if boxes and o.shape == boxes.shape[:1] and o is not count]
    classes = one("class", rows) or one("label", rows) or one("", [o for o in rows if o.whole])
    scores = one("score", [o for o in rows if o is not classes])
    if count and boxes and classes and scores:
        return Fit((count.name, scores.name, classes.name, boxes.name), typical=True)
    return None


def _scores_and_boxes(outputs: Sequence[Output], size: Size) -> Fit | None:
    """Class scores [N,C] and boxes [N,4], then anchors [N,4] if there are any."""
    tables = [o for o in outputs if len(o.shape) == 2 and "hidden" not in o.name]
    fours = [o for o in tables if o.shape[1] == 4]
    # With four classes the shapes are alike, and only the names can tell.
    scores = [o for o in tables if o.shape[1] != 4] or [
        o for o in fours if any(word in o.name.lower() for word in ("logit", "score", "class"))
    ]
    boxes = [o for o in fours if o not in scores]
    boxes.sort(key=lambda output: "anchor" in output.name.lower())
    if len(scores) != 1 or len(boxes) not in (1, 2) or len({o.shape[0] for o in tables}) != 1:
        return None
    return Fit((scores[0].name, *(o.name for o in boxes)))


def _queries(outputs: Sequence[Output], size: Size) -> Fit | None:
    fit = _scores_and_boxes(outputs, size)
    return fit if fit and len(fit.outputs) == 2 else None


def _anchored(known_count: int, takes_anchors: bool = False) -> Reader:
    def read(outputs: Sequence[Output], size: Size) -> Fit | None:
        if not (fit := _scores_and_boxes(outputs, size)):
            return None
        count = next(o.shape[0] for o in outputs if o.name == fit.outputs[0])
        fits = takes_anchors if len(fit.outputs) == 3 else count == known_count
        return Fit(fit.outputs, typical=True) if fits else None

    return read


def _table(
    possible: Callable[[int, int], bool], typical: Callable[[int, int, int], bool]
) -> Reader:
    """One table holds all. `typical` also gets the number of cells in YOLO's three grids."""

    def read(outputs: Sequence[Output], size: Size) -> Fit | None:
        table, *others = outputs
        if len(table.shape) != 2 or not possible(*table.shape):
            return None
        if any(o.shape == (table.shape[0], 4) for o in others):
            return None
        cells = sum((size.height // stride) * (size.width // stride) for stride in (8, 16, 32))
        return Fit((table.name,), typical(*table.shape, cells))

    return read


def _as_declared(outputs: Sequence[Output], size: Size) -> Fit:
    return Fit(tuple(output.name for output in outputs))


_YOLOV5 = _table(lambda _, columns: columns > 5, lambda rows, _, cells: rows == 3 * cells)
_YOLOV8 = _table(lambda rows, _: rows > 4, lambda _, columns, cells: columns == cells)
_YOLO_E2E = _table(lambda _, columns: columns == 6, lambda rows, _, cells: rows == 300)

_STRETCH_300 = Framing("stretch", Size(300, 300), antialias=False)
_STRETCH_320 = Framing("stretch", Size(320, 320), antialias=False)
_STRETCH_640 = Framing("stretch", Size(640, 640), antialias=True)
_LETTERBOX = Framing("letterbox", Size(640, 640), antialias=False)
_SHORTEST_SIDE = Framing("shortest-side", Size(800, 1333), antialias=True)

SSD_TENSORFLOW = Family(
    "ssd", "ssd_tensorflow", _anchored(1917, takes_anchors=True), _STRETCH_300, MINUS_ONE_TO_ONE
)
SSD300 = Family("ssd", "ssd_torchvision", _anchored(8732), _STRETCH_300, VGG, 0.45, per_class=400)
SSDLITE320 = Family(
    "ssd", "ssd_torchvision", _anchored(3234), _STRETCH_320, MINUS_ONE_TO_ONE, 0.55, per_class=300
)
DETR = Family("detr", "detr", _queries, _SHORTEST_SIDE, IMAGENET, iou_threshold=1)
RTDETR = Family("rtdetr", "rtdetr", _queries, _STRETCH_640, ZERO_TO_ONE, iou_threshold=1)
RAW = Family("raw", "", _as_declared, Framing("stretch", Size(640, 640), False), ZERO_TO_ONE)

FAMILIES = (
    Family("yolov5", "yolov5", _YOLOV5, _LETTERBOX, ZERO_TO_ONE),
    Family("yolov8", "yolov8", _YOLOV8, _LETTERBOX, ZERO_TO_ONE),
    Family("yolo-e2e", "yolo_e2e", _YOLO_E2E, _LETTERBOX, ZERO_TO_ONE, iou_threshold=1),
    Family("tf-ssd", "tf_ssd", _final_layers, _STRETCH_300, ZERO_TO_255),
    SSD_TENSORFLOW,
    SSD300,
    SSDLITE320,
    DETR,
    RTDETR,
)
