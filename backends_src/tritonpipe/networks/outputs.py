"""A network's named output tensors, and the check that they are finite."""

from collections.abc import Callable, Collection, Mapping

import torch
from torch import Tensor

from tritonpipe.errors import ModelError

Outputs = dict[str, Tensor]
Forward = Callable[..., Outputs]
"""A forward pass. Its inputs and outputs all have the batch dimension first."""


def require_finite(outputs: Mapping[str, Tensor], logits: Collection[str] = ()) -> None:
    """Raise on NaN or infinity, which would otherwise pass for "nothing found".

    The error is for the whole batch; the stage then finds the request at fault.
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
