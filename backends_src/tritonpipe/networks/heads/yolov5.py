"""YOLOv5: rows of `cx cy w h objectness classes…`, each standing for its best class."""

from torch import Tensor

from tritonpipe.networks.heads.candidates import Candidates, Setup, cxcywh_to_xyxy


def decode(setup: Setup, rows: Tensor) -> Candidates:
    setup.expect_classes(rows.shape[2] - 5)
    best, classes = rows[..., 5:].max(dim=2)
    return Candidates(cxcywh_to_xyxy(rows[..., :4]), rows[..., 4] * best, classes)
