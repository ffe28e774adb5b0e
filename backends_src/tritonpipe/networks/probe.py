"""Runs an exported network on a photo and prints its signature; `models.signature` is the caller.

Usage: python -m tritonpipe.networks.probe KIND PATH given|usual HEIGHT,WIDTH...

Sizes that are `given` are the user's. The `usual` ones yield to the size in the file's metadata.
"""

import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from tritonpipe.contract.settings import Compute
from tritonpipe.errors import ModelError, TritonpipeError, last_line
from tritonpipe.models.layouts import MASK_PROTOTYPES, Output
from tritonpipe.models.signature import SIGNATURE, Signature, TrialRun
from tritonpipe.models.sources import Kind, ModelSource
from tritonpipe.models.ultralytics import Export, class_names, read_export
from tritonpipe.networks.canvas import resize
from tritonpipe.networks.exported_models import ExportedModel
from tritonpipe.networks.outputs import Outputs
from tritonpipe.networks.runtime import Traits, choose_runtime
from tritonpipe.vision.framing import Size
from tritonpipe.vision.sample import sample_picture

_COLOUR, _GREY = 3, 1


@dataclass(frozen=True)
class InputLayout:
    """A model, and one layout of its input in which to give it pictures."""

    model: ExportedModel
    channels: int
    channels_last: bool

    @property
    def fixed_size(self) -> Size | None:
        shape = self.model.shape
        height, width = shape[1:3] if self.channels_last else shape[2:]
        return Size(height, width) if height and width else None

    def run(self, batch: int, size: Size) -> Outputs:
        """Run on a batch whose last picture is the sample photo. The others are upside down."""
        photo = resize(torch.from_numpy(sample_picture().pixels), size, antialias=False)
        photo = photo.permute(2, 0, 1)[: self.channels].float()
        pixels = torch.stack([photo.flip(1)] * (batch - 1) + [photo])
        as_bytes = self.model.dtype == torch.uint8
        return self.model(pixels if as_bytes else pixels / 255, self.channels_last)


@torch.inference_mode()
def probe(model: ExportedModel, sizes: list[Size], *, given: bool = False) -> Signature:
    export = read_export(model.metadata)
    sizes = [export.size] if export.size and not given else sizes
    # A trace may run only at the batch size of its export.
    batch = model.shape[0] or export.batch or 1
    failure: Exception | None = None
    for layout in _input_layouts(model, export):
        candidates = [layout.fixed_size] if layout.fixed_size else sizes
        runs: dict[Size, Outputs] = {}
        for size in candidates:
            try:
                runs[size] = layout.run(batch, size)
            except Exception as error:
                failure = failure or error
        if runs:
            return _signature(layout, export, batch, runs)
    export.require_served()
    cause = last_line(str(failure))
    tried = " or ".join(map(str, candidates))
    raise ModelError(f"it does not run on {tried} pictures (is input_size right?): {cause}")


def _input_layouts(model: ExportedModel, export: Export) -> list[InputLayout]:
    """The input layouts that the file allows, the likeliest first."""
    first, last = model.shape[1], model.shape[3]
    if export.channels and last != export.channels:
        first = export.channels
    options = [(_COLOUR, False), (_COLOUR, True), (_GREY, False), (_GREY, True)]
    stated = [(count, at_end) for count, at_end in options if count == (last if at_end else first)]
    unstated = [(count, at_end) for count, at_end in options if (last if at_end else first) is None]
    # Beside a free height and width, the one fixed side can only be the channels.
    fixed = [side for side in (first, model.shape[2], last) if side]
    if not stated and (len(fixed) in (1, 3) or export.channels):
        raise ModelError(
            f"it takes pictures with {export.channels or min(fixed)} channels; only colour (3) "
            "and grey (1) are served"
        )
    return [InputLayout(model, *option) for option in stated[:1] or unstated or options]


def _signature(
    layout: InputLayout, export: Export, batch: int, runs: dict[Size, Outputs]
) -> Signature:
    model, (size, first) = layout.model, next(iter(runs.items()))
    if not first:
        raise ModelError("it returns no tensors")
    unbatched = tuple(name for name, value in first.items() if value.shape[:1] != (batch,))

    def described(name: str, value: Tensor) -> Output:
        output = _output(name, value if name in unbatched else value[-1])
        return replace(output, step=model.output_steps.get(name, 0))

    trials = tuple(TrialRun(at, tuple(starmap(described, run.items()))) for at, run in runs.items())

    # Ultralytics' NMS loops over the batch, and the export unrolls that loop: pictures past its
    # batch size get no boxes, and no error.
    unrolled = export.nms or any(map(_has_padding_rows, first.values()))
    # A trace takes any input without complaint, so only trying tells what is baked into it.
    any_size = batches = False
    with suppress(Exception):
        wider = Size(size.height, size.width + 64)
        any_size = not layout.fixed_size and bool(layout.run(batch, wider))
    with suppress(Exception):
        if model.shape[0] is None and not (unrolled and batch == 1):
            batches = _agree(
                layout.run(batch if unrolled else 2, size), layout.run(1, size), unbatched
            )
    return Signature(
        trials,
        any_size,
        layout.channels_last,
        model.dtype == torch.uint8,
        None if batches else batch,
        batch if unrolled else model.max_batch,
        unbatched,
        class_names(model.metadata),
        layout.channels,
        export,
        model.scaling,
        model.quantisation,
    )


def _output(name: str, value: Tensor) -> Output:
    """Describe one output of a trial run. `value` has no batch dimension."""
    value = value.double().nan_to_num(0, 0, 0)
    output = Output(name, tuple(value.shape), whole=bool((value % 1 == 0).all()))
    if value.ndim != 2 or not value.numel():
        return output
    return replace(
        output,
        row_peak=float(value[:, :4].max()),
        column_peak=float(value[:4].max()),
        ends_whole=bool((value[:, -1] % 1 == 0).all()),
        sixth_whole=bool((value[:, 5:6] % 1 == 0).all()),
        corners=bool((value[:, 2:4] >= value[:, :2]).all()) if value.shape[1] >= 4 else False,
        positive_sizes=bool((value[:, 2:4] > 0).all()),
        probabilities=bool(value.min() >= 0 and 0 < value.max() <= 1),
    )


def _has_padding_rows(value: Tensor) -> bool:
    """Whether a tensor looks like an NMS's result: final rows, filled up with zeros."""
    widths = (6, 6 + MASK_PROTOTYPES)
    return value.ndim == 3 and value.shape[2] in widths and not value[-1, -1:].any()


def _agree(together: Outputs, alone: Outputs, unbatched: tuple[str, ...]) -> bool:
    """Whether the last picture of a batch gets the answer that it gets alone."""
    pairs = [(v if n in unbatched else v[-1:], alone[n]) for n, v in together.items()]
    return all(
        a.shape == b.shape and torch.allclose(a.float(), b.float(), 1e-2, 1e-2) for a, b in pairs
    )


def main(kind: str, path: str, origin: str, *sides: str) -> None:
    sizes = [Size(*map(int, pair.split(","))) for pair in sides]
    try:
        source = ModelSource(cast(Kind, kind), Path(path))
        runtime = choose_runtime(torch.device("cpu"), Compute(), Traits(file_format=source.kind))
        signature = probe(runtime.open(source), sizes, given=origin == "given")
    except TritonpipeError as error:
        sys.exit(str(error))
    print(SIGNATURE.dump_json(signature).decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
