"""RT-DETR and D-FINE: as many of the best (query, class) pairs as there are queries, by sigmoid."""

from torch import Tensor

from tritonpipe.networks.heads.candidates import Candidates, Setup, cxcywh_to_xyxy


def decode(setup: Setup, logits: Tensor, boxes_cxcywh: Tensor) -> Candidates:
    _, queries, classes = logits.shape
    setup.expect_classes(classes)
    scores, pairs = logits.sigmoid().flatten(1).topk(queries)
    boxes = boxes_cxcywh.take_along_dim((pairs // classes)[..., None], dim=1)
    return Candidates(setup.pixels(cxcywh_to_xyxy(boxes)), scores, pairs % classes, dense=False)
