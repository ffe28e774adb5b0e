"""YOLOv8 and 11: columns of `cx cy w h classes…`, each standing for its best class."""

from torch import Tensor

from tritonpipe.networks.heads.candidates import Candidates, Setup, cxcywh_to_xyxy


def decode(setup: Setup, columns: Tensor) -> Candidates:
    setup.expect_classes(columns.shape[1] - 4)
    scores, classes = columns[:, 4:].max(dim=1)
    return Candidates(cxcywh_to_xyxy(columns[:, :4].transpose(1, 2)), scores, classes)
