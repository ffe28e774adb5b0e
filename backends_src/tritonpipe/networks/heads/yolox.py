"""YOLOX: a row of `dx dy log(w) log(h) objectness classes…` for each grid cell, in strides."""

from functools import lru_cache

import torch
from torch import Tensor

from tritonpipe.errors import ModelError
from tritonpipe.models.layouts import grid_sizes, grid_strides
from tritonpipe.networks.heads.candidates import Candidates, Setup, cxcywh_to_xyxy
from tritonpipe.vision.framing import Size

# Far beyond any picture, but finite after exp.
_LARGEST_LOG_SIZE = 20


def decode(setup: Setup, rows: Tensor) -> Candidates:
    setup.expect_classes(rows.shape[2] - 5)
    cells = _cells(setup.canvas, rows.shape[1], rows.device)
    centres = rows[..., :2] + cells[:, :2]
    sizes = rows[..., 2:4].clamp(max=_LARGEST_LOG_SIZE).exp()
    boxes = torch.cat([centres, sizes], dim=2) * cells[:, 2:]
    best, classes = rows[..., 5:].max(dim=2)
    return Candidates(cxcywh_to_xyxy(boxes), rows[..., 4] * best, classes)


@lru_cache(maxsize=16)
def _cells(canvas: Size, count: int, device: torch.device) -> Tensor:
    """`column row stride` [N,3]: the finest grid first, each row by row."""
    if not (strides := grid_strides(canvas, count)):
        raise ModelError(f"{count} rows are not one for each of YOLOX's cells at {canvas}")
    cells = [
        (column, row, stride)
        for stride, grid in zip(strides, grid_sizes(canvas, strides), strict=True)
        for row in range(grid.height)
        for column in range(grid.width)
    ]
    return torch.tensor(cells, dtype=torch.float32, device=device)
