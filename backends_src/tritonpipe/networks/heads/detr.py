"""DETR: each query's best class by softmax, where the last column is "nothing"."""

from torch import Tensor

from tritonpipe.networks.heads.candidates import Candidates, Setup, cxcywh_to_xyxy


def decode(setup: Setup, logits: Tensor, boxes_cxcywh: Tensor) -> Candidates:
    setup.expect_classes(logits.shape[2] - 1)
    scores, classes = logits.softmax(dim=2)[..., :-1].max(dim=2)
    return Candidates(setup.pixels(cxcywh_to_xyxy(boxes_cxcywh)), scores, classes, dense=False)
