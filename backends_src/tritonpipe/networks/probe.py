"""Runs an exported network on noise and prints its signature; `models.signature` is the caller.

Usage: python -m tritonpipe.networks.probe KIND PATH HEIGHT,WIDTH...
"""

import ast
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor

from tritonpipe.errors import ModelError, TritonpipeError
from tritonpipe.models.families import Output
from tritonpipe.models.signature import SIGNATURE, Signature, Trial
from tritonpipe.models.sources import Kind, Source
from tritonpipe.networks.graphs import Outputs
from tritonpipe.networks.programs import Program, open_program
from tritonpipe.vision.framing import Size


@torch.inference_mode()
def probe(program: Program, sizes: list[Size]) -> Signature:
    failure: Exception | None = None
    layouts = (
        [False] if program.shape[1] == 3 else [True] if program.shape[3] == 3 else [False, True]
    )
    for channels_last in layouts:
        height, width = program.shape[1:3] if channels_last else program.shape[2:]
        candidates = [Size(height, width)] if height and width else sizes
        runs: dict[Size, Outputs] = {}
        for size in candidates:
            try:
                runs[size] = program(_noise(program, program.shape[0] or 1, size), channels_last)
            except Exception as error:
                failure = failure or error
        if runs:
            return _signature(program, channels_last, runs, fixed_size=bool(height and width))
    cause = str(failure).strip().splitlines()[-1]
    tried = " or ".join(map(str, candidates))
    raise ModelError(f"it does not run on {tried} pictures (is input_size right?): {cause}")


def _signature(
    program: Program, channels_last: bool, runs: dict[Size, Outputs], fixed_size: bool
) -> Signature:
    size, first = next(iter(runs.items()))
    if not first:
        raise ModelError("it returns no tensors")
    batch = program.shape[0] or 1
    unbatched = tuple(name for name, value in first.items() if value.shape[:1] != (batch,))

    def output(name: str, value: Tensor) -> Output:
        shape = value.shape if name in unbatched else value.shape[1:]
        return Output(name, tuple(shape), whole=bool((value.double() % 1 == 0).all()))

    # A trace takes any input without complaint, so only trying tells what is baked into it.
    any_size = batches = False
    with suppress(Exception):
        wider = _noise(program, batch, Size(size.height, size.width + 32))
        any_size = not fixed_size and bool(program(wider, channels_last))
    with suppress(Exception):
        batches = program.shape[0] is None and _batches(program, channels_last, size, unbatched)
    return Signature(
        tuple(Trial(s, tuple(output(*item) for item in run.items())) for s, run in runs.items()),
        any_size,
        channels_last,
        program.dtype == torch.uint8,
        None if batches else batch,
        program.max_batch,
        unbatched,
        _labels(program.metadata.get("names")),
    )


def _batches(program: Program, channels_last: bool, size: Size, unbatched: tuple[str, ...]) -> bool:
    """Whether the second picture of two gets the answer that it gets alone."""
    pixels = _noise(program, 2, size)
    together, alone = program(pixels, channels_last), program(pixels[1:], channels_last)
    pairs = [(v if n in unbatched else v[1:], alone[n]) for n, v in together.items()]
    return all(
        a.shape == b.shape and torch.allclose(a.float(), b.float(), 1e-2, 1e-2) for a, b in pairs
    )


def _noise(program: Program, batch: int, size: Size) -> Tensor:
    noise = torch.rand(batch, 3, *size, generator=torch.Generator().manual_seed(0))
    return noise * 255 if program.dtype == torch.uint8 else noise


def _labels(names: Any) -> tuple[str, ...] | None:
    """Ultralytics' exports carry their class names: a list, a dict, or the repr of either."""
    with suppress(ValueError, SyntaxError, TypeError):
        names = ast.literal_eval(names) if isinstance(names, str) else names
        if isinstance(names, dict):
            names = [names[key] for key in sorted(names, key=int)]
        return tuple(map(str, names)) or None
    return None


def main(kind: str, path: str, *sizes: str) -> None:
    try:
        program = open_program(Source(cast(Kind, kind), Path(path)), torch.device("cpu"))
        signature = probe(program, [Size(*map(int, size.split(","))) for size in sizes])
    except TritonpipeError as error:
        sys.exit(str(error))
    print(SIGNATURE.dump_json(signature).decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
