"""Finds NaN and infinity in a network's outputs, which would otherwise pass for "nothing here"."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor

from tritonpipe.errors import ModelError


def require_finite(outputs: Mapping[str, Tensor], logits: Collection[str] = ()) -> None:
    """Raise for the whole batch; the stage then finds the request at fault.

    In an output named in `logits`, minus infinity is a score of 0, unless it fills a picture.
    """
    floats = {n: v for n, v in outputs.items() if v.is_floating_point() and v.numel()}
    if not floats:
        return
    # NaN and infinity both survive a sum or a maximum, which cost less than a mask.
    summaries = [
        (value.reshape(len(value), -1).amax(1) if name in logits else value).sum(
            dtype=torch.float32
        )
        for name, value in floats.items()
    ]
    for name, finite in zip(floats, torch.stack(summaries).isfinite().tolist(), strict=True):
        if not finite:
            raise ModelError(f"the network gave NaN or infinity in its output {name}")
