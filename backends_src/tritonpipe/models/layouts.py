"""Matches the outputs of a trial run against each detector family's layout.

Shapes alone fit several families, so the magnitude of the box values is used too. A "table" is a
two-dimensional output.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import product

from tritonpipe.vision.framing import Size

# The strides of YOLO's grids: the usual three, then those of the P6, P2 and tiny variants.
_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_YOLOV5_ANCHORS = 3
_E2E_ROWS = 300
_MOST_QUERIES = 1000
MASK_PROTOTYPES = 32
# A box may reach a little beyond the picture.
_LARGEST_FRACTION = 2


@dataclass(frozen=True)
class Output:
    """One output of a network, as seen in a trial run."""

    name: str
    shape: tuple[int, ...]
    """Without the batch dimension."""
    whole: bool = False
    """Whether all its values were integers."""
    row_peak: float = 0
    """Of a table: the largest box value, if each row starts with a box."""
    column_peak: float = 0
    """Of a table: the largest box value, if each column starts with a box."""
    ends_whole: bool = True
    """Of a table: whether each row ended in an integer, such as a class id."""
    positive_sizes: bool = False
    """Of a table: whether each row's third and fourth values were above 0, as a box's sides are."""
    probabilities: bool = False
    """Of a table: whether all values were in 0..1 and some above 0, which logits never are."""
    sixth_whole: bool = True
    """Of a table: whether each row's sixth value was an integer, as a final row's class id is."""
    corners: bool = False
    """Of a table: whether each row could start with `x1 y1 x2 y2`, the larger values last."""
    step: float = 0
    """If it is quantised, the distance between two of its values."""

    def __str__(self) -> str:
        return f"{self.name} [{', '.join(['B', *map(str, self.shape)])}]"


class Certainty(Enum):
    POSSIBLE = auto()
    """Served if the user names the head, and never suggested."""
    LIKELY = auto()
    """The family's usual layout, which other architectures have too."""
    CERTAIN = auto()
    """A layout that only this family has."""


@dataclass(frozen=True)
class LayoutMatch:
    """The outputs that a family would decode, and how sure the match is."""

    outputs: tuple[str, ...]
    """The outputs' names, in the order of the decoder's arguments."""
    certainty: Certainty = Certainty.POSSIBLE


LayoutReader = Callable[[Sequence[Output], Size], LayoutMatch | None]


def grid_sizes(size: Size, strides: Sequence[int]) -> list[Size]:
    return [Size(-(-size.height // stride), -(-size.width // stride)) for stride in strides]


def grid_strides(size: Size, cells: float) -> tuple[int, ...] | None:
    """The strides of the YOLO grids that have this many cells in all, at this input size."""
    for strides in _STRIDES:
        if sum(grid.area for grid in grid_sizes(size, strides)) == cells:
            return strides
    return None


def are_fractions(peak: float) -> bool:
    """Whether boxes whose largest value is `peak` are fractions of the input; not if all are 0."""
    return 0.01 < peak <= _LARGEST_FRACTION


@dataclass(frozen=True)
class Prototypes:
    """The output of a segmentation export from which each box's coefficients mix its mask."""

    name: str
    count: int
    channels_last: bool


def find_prototypes(
    outputs: Sequence[Output], size: Size, *, expected: bool, channels_last: bool
) -> Prototypes | None:
    """Prototypes are 32 maps at a quarter of the input's size. If `expected`, they may differ.

    Where the shape fits both ways, they are laid out like the input, which is `channels_last`.
    """
    grids = grid_sizes(size, (4, 2, 8, 1) if expected else (4,))
    maps = [output for output in outputs if len(output.shape) == 3 and len(outputs) > 1]
    for grid, output, last in product(grids, maps, (channels_last, not channels_last)):
        count, *sides = output.shape[-1:] + output.shape[:-1] if last else output.shape
        if tuple(sides) == grid and (expected or count == MASK_PROTOTYPES):
            return Prototypes(output.name, count, last)
    return None


def without_coefficients(table: Output, count: int, *, by_column: bool) -> Output:
    """A segmentation export's table, as it would be with boxes and scores alone."""
    rows, columns = table.shape
    if by_column:
        return replace(table, shape=(max(rows - count, 0), columns))
    return replace(table, shape=(rows, max(columns - count, 0)), ends_whole=table.sixth_whole)


def in_pixels(table: Output, size: Size) -> Output:
    """A table whose boxes are fractions of the input, as it would be with boxes in pixels."""
    side = max(size)
    return replace(table, row_peak=table.row_peak * side, column_peak=table.column_peak * side)


def final_layers(outputs: Sequence[Output], size: Size) -> LayoutMatch | None:
    def one(word: str, candidates: list[Output]) -> Output | None:
        named = [o for o in candidates if word in o.name.lower() and "raw" not in o.name]
        return (named or candidates)[0] if len(named or candidates) == 1 else None

    count = one("num", [o for o in outputs if o.shape in ((), (1,))])
    boxes = one("box", [o for o in outputs if o.shape[1:] == (4,)])
    rows = [o for o in outputs if boxes and o.shape == boxes.shape[:1] and o is not count]
    classes = one("class", rows) or one("label", rows) or one("", [o for o in rows if o.whole])
    scores = one("score", [o for o in rows if o is not classes])
    if count and boxes and classes and scores:
        # TensorRT's EfficientNMS has the same four layers, with x before y.
        certainty = _certain_if(count.name != "num_dets")
        return LayoutMatch((count.name, scores.name, classes.name, boxes.name), certainty)
    return None


def _scores_and_boxes(outputs: Sequence[Output], size: Size) -> LayoutMatch | None:
    """Class logits [N,C] and boxes [N,4], then anchors [N,4] if there are any."""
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
    if scores[0].probabilities:  # The head would apply a second softmax or sigmoid.
        return None
    return LayoutMatch((scores[0].name, *(o.name for o in boxes)))


def queries(outputs: Sequence[Output], size: Size) -> LayoutMatch | None:
    match = _scores_and_boxes(outputs, size)
    if not match or len(match.outputs) != 2:
        return None
    boxes = next(o for o in outputs if o.name == match.outputs[1])
    usual = boxes.shape[0] <= _MOST_QUERIES and boxes.row_peak <= _LARGEST_FRACTION
    return LayoutMatch(match.outputs, Certainty.LIKELY if usual else Certainty.POSSIBLE)


def anchored(known_count: int, takes_anchors: bool = False) -> LayoutReader:
    def read(outputs: Sequence[Output], size: Size) -> LayoutMatch | None:
        if not (match := _scores_and_boxes(outputs, size)):
            return None
        offsets = next(o for o in outputs if o.name == match.outputs[1])
        fits = takes_anchors if len(match.outputs) == 3 else offsets.shape[0] == known_count
        # Offsets from anchors have both signs. Boxes that are decoded already don't.
        return (
            LayoutMatch(match.outputs, Certainty.CERTAIN)
            if fits and not offsets.positive_sizes
            else None
        )

    return read


def _one_table(certainty_of: Callable[[Output, Size], Certainty | None]) -> LayoutReader:
    """Make a reader for a family whose first output holds both boxes and scores."""

    def read(outputs: Sequence[Output], size: Size) -> LayoutMatch | None:
        table, *others = outputs
        if len(table.shape) != 2 or any(o.shape == (table.shape[0], 4) for o in others):
            return None
        certainty = certainty_of(table, size)
        return LayoutMatch((table.name,), certainty) if certainty else None

    return read


def _certain_if(condition: object) -> Certainty:
    return Certainty.CERTAIN if condition else Certainty.POSSIBLE


@_one_table
def yolov5_rows(table: Output, size: Size) -> Certainty | None:
    rows, columns = table.shape
    if columns <= 5 or are_fractions(table.row_peak):
        return None
    return _certain_if(grid_strides(size, rows / _YOLOV5_ANCHORS))


@_one_table
def yolox_rows(table: Output, size: Size) -> Certainty | None:
    """YOLOX has one row per grid cell. So have others, such as YOLOv6, but with decoded boxes."""
    rows, columns = table.shape
    decoded = table.row_peak > max(size) / 4
    in_fractions = are_fractions(table.row_peak) and table.positive_sizes
    if columns <= 5 or decoded or in_fractions or not grid_strides(size, rows):
        return None
    return Certainty.CERTAIN


@_one_table
def yolov8_columns(table: Output, size: Size) -> Certainty | None:
    rows, columns = table.shape
    if rows <= 4 or are_fractions(table.column_peak):
        return None
    return _certain_if(grid_strides(size, columns))


@_one_table
def yolo_final_rows(table: Output, size: Size) -> Certainty | None:
    rows, columns = table.shape
    if columns != 6 or are_fractions(table.row_peak):
        return None
    if not table.ends_whole or rows > _MOST_QUERIES:
        return Certainty.POSSIBLE
    return Certainty.CERTAIN if rows == _E2E_ROWS else Certainty.LIKELY


@_one_table
def rtdetr_final_rows(table: Output, size: Size) -> Certainty | None:
    return _rtdetr_rows(table) if table.shape[1] == 6 and table.ends_whole else None


@_one_table
def rtdetr_score_rows(table: Output, size: Size) -> Certainty | None:
    rows, columns = table.shape
    one_column_a_cell = rows < columns and grid_strides(size, columns)
    return _rtdetr_rows(table) if columns > 4 and not one_column_a_cell else None


def _rtdetr_rows(table: Output) -> Certainty | None:
    if table.shape[0] > _MOST_QUERIES or table.row_peak > _LARGEST_FRACTION:
        return None
    return Certainty.LIKELY if are_fractions(table.row_peak) else Certainty.POSSIBLE


def as_declared(outputs: Sequence[Output], size: Size) -> LayoutMatch:
    return LayoutMatch(tuple(output.name for output in outputs))
