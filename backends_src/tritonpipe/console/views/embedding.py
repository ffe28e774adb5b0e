"""An embedding's length and norm, and its values as a grid of coloured cells."""

import re

import numpy as np

from tritonpipe.console.markup import Html, joined, note, picture, table, tag
from tritonpipe.console.views.labels import truncation
from tritonpipe.console.views.scene import Scene
from tritonpipe.contract.tensors import TOKEN_COUNT, Array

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
            vector = _vector(name, array.astype(np.float64), scene.outputs.get(TOKEN_COUNT.name))
            return joined([vector, truncation(scene)])
    return None


def _vector(name: str, values: Array, token_count: Array | None) -> Html:
    figures = (f"{value:.4g}" for value in (np.linalg.norm(values), values.min(), values.max()))
    cells = {"output": name, "length>": len(values)}
    cells |= zip(("norm>", "min>", "max>"), figures, strict=True)
    if token_count is not None:
        cells["tokens>"] = token_count.flat[0]
    summary = table(list(cells), [list(cells.values())])
    listed = tag("pre", "[" + ", ".join(f"{value:.6g}" for value in values[:_MOST_CELLS]) + "]")
    numbers = tag("details", tag("summary", "The values"), listed)
    shown = values[:_MOST_CELLS]
    which = "each value" if len(shown) == len(values) else f"each of the first {len(shown)} values"
    legend = note(f"A cell for {which}, row by row: red above zero, blue below.")
    return joined([picture(_cells(shown), f"The values of {name}"), legend, summary, numbers])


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
