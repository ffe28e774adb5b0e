"""Ultralytics' older RT-DETR: rows of `cx cy w h classes…`, each standing for its best class.

The boxes are fractions of the input, and the scores have been through their sigmoid.
"""

from torch import Tensor

from tritonpipe.networks.heads.candidates import Candidates, Setup, cxcywh_to_xyxy


def decode(setup: Setup, rows: Tensor) -> Candidates:
    setup.expect_classes(rows.shape[2] - 4)
    scores, classes = rows[..., 4:].max(dim=2)
    return Candidates(setup.pixels(cxcywh_to_xyxy(rows[..., :4])), scores, classes, dense=False)
