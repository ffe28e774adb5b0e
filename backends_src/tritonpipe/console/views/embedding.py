"""An embedding's length and norm, and its values as a grid of coloured cells."""

import re

import numpy as np

from tritonpipe.console.markup import Html, joined, note, picture, table
from tritonpipe.console.views.scene import Scene
from tritonpipe.contract.tensors import Array

_EMBEDDING_NAME = re.compile(r"embed", re.IGNORECASE)
_COLUMNS = 64
_MOST_CELLS = 4096
_CELL_PIXELS = 8
_NEGATIVE, _ZERO, _POSITIVE = (33, 102, 172), (247, 247, 247), (178, 24, 43)
_UNUSED = 160
"""The grey of the cells that fill the last row."""


def draw_embedding(scene: Scene, by_hand: bool) -> Html | None:
    for name, array in scene.numeric():
        fits = array.ndim == 1 and array.dtype.kind == "f" and np.isfinite(array).all()
        if fits and (by_hand or _EMBEDDING_NAME.search(name)):
            return _vector(name, array.astype(np.float64))
    return None


def _vector(name: str, values: Array) -> Html:
    figures = (f"{value:.4g}" for value in (np.linalg.norm(values), values.min(), values.max()))
    summary = table(("output", "length>", "norm>", "min>", "max>"), [(name, len(values), *figures)])
    shown = values[:_MOST_CELLS]
    which = "each value" if len(shown) == len(values) else f"each of the first {len(shown)} values"
    legend = note(f"A cell for {which}, row by row: red above zero, blue below.")
    return joined([picture(_cells(shown), f"The values of {name}"), legend, summary])


def _cells(values: Array) -> Array:
    """RGB [H,W,3]."""
    # Embeddings often have a few huge values, which would leave every other cell pale.
    full = np.percentile(np.abs(values), 98) or np.abs(values).max() or 1
    scale = zip(_NEGATIVE, _ZERO, _POSITIVE, strict=True)
    colours = np.stack([np.interp(values, (-full, 0, full), channel) for channel in scale], axis=1)
    columns = min(_COLUMNS, len(values))
    filled = np.pad(colours, ((0, -len(values) % columns), (0, 0)), constant_values=_UNUSED)
    grid: Array = filled.reshape(-1, columns, 3).round().astype(np.uint8)
    return grid.repeat(_CELL_PIXELS, axis=0).repeat(_CELL_PIXELS, axis=1)
