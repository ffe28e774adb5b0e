"""One way to call an exported file of any kind, whichever engine has loaded it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from tritonpipe.errors import ModelError
from tritonpipe.models.scaling import Quantisation, Scaling
from tritonpipe.networks.outputs import Outputs


@dataclass(frozen=True)
class ExportedModel:
    run: Callable[[Tensor], Any]
    shape: tuple[int | None, ...]
    """The shape of the input, with None for a side that the file leaves open."""
    dtype: torch.dtype
    metadata: Mapping[str, Any]
    max_batch: int | None = None
    scaling: Scaling | None = None
    """The normalisation that the file asks for."""
    quantisation: Quantisation | None = None
    """What the bytes of a uint8 input stand for, if the file says."""
    output_steps: Mapping[str, float] = field(default_factory=dict)
    """For each quantised output, the distance between two of its values."""
    thread_safe: bool = False
    """Whether several threads may call it at once, and run side by side."""

    def __call__(self, pixels: Tensor, channels_last: bool) -> Outputs:
        """Run on [B,3,H,W]. Outputs that have no name get `output0`, `output1`…"""
        if self.dtype == torch.uint8:
            pixels = pixels.round().clamp(0, 255)
        pixels = pixels.permute(0, 2, 3, 1) if channels_last else pixels
        outputs: Outputs = {}
        for name, value in _tensors_in(self.run(pixels.to(self.dtype).contiguous())):
            outputs[name if name and name not in outputs else f"output{len(outputs)}"] = value
        return outputs


def _tensors_in(value: Any, name: str | None = None) -> Iterator[tuple[str | None, Tensor]]:
    """The tensors in nested containers, each with the key or field that holds it, if any."""
    if isinstance(value, Tensor):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _tensors_in(item, key)
    elif isinstance(value, tuple | list):
        fields = getattr(value, "_fields", [None] * len(value))
        for key, item in zip(fields, value, strict=True):
            yield from _tensors_in(item, key)


def input_shape(sides: Sequence[Any]) -> tuple[int | None, ...]:
    """The shape that a file declares for its input, with None for each symbolic side."""
    if len(sides) != 4:
        raise ModelError(f"expected an input [B, 3, H, W] or [B, H, W, 3], got {list(sides)}")
    return tuple(side if isinstance(side, int) and side > 0 else None for side in sides)
