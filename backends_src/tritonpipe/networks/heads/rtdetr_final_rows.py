"""Ultralytics' newer RT-DETR: final rows of `cx cy w h score class`, with boxes as fractions."""

from torch import Tensor

from tritonpipe.networks.heads.candidates import Candidates, Setup, cxcywh_to_xyxy


def decode(setup: Setup, rows: Tensor) -> Candidates:
    boxes = setup.pixels(cxcywh_to_xyxy(rows[..., :4]))
    return Candidates(boxes, rows[..., 4], rows[..., 5], dense=False)
