"""YOLOv10 and 26: final rows of `x1 y1 x2 y2 score class`."""

from torch import Tensor

from tritonpipe.networks.heads.candidates import Candidates, Setup


def decode(setup: Setup, rows: Tensor) -> Candidates:
    return Candidates(rows[..., :4], rows[..., 4], rows[..., 5], dense=False)
