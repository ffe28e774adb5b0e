"""What every loader of an image network hands to the runner."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from tritonpipe.errors import ModelError, gist
from tritonpipe.networks.conversions import Recipe
from tritonpipe.networks.engines import PLAIN_TORCH
from tritonpipe.networks.outputs import Forward
from tritonpipe.networks.process import set_torch_threads
from tritonpipe.networks.runtime import Runtime
from tritonpipe.vision.framing import Size

VECTOR = "vector"
"""The one output of a classifier or an embedder: [B,D]."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Network:
    forward: Forward
    """Normalised FP32 pixels [B,C,H,W] to named outputs."""
    runtime: Runtime
    takes_mask: bool = False
    """Whether it also takes a mask [B,H,W] of real pixels, and gives boxes relative to those."""
    grey: bool = False
    """Whether it takes one channel rather than three."""
    max_batch: int | None = None
    single_threaded: Forward | None = None
    """The same pass on the calling thread alone, if several threads may call it at once."""


def convert_network(forward: Forward, size: Size, weights: Path, runtime: Runtime) -> Network:
    """Hand a `convertible` network to the runtime's engine, or to plain torch if that fails."""
    try:
        passes = runtime.engine.convert(forward, size, weights, runtime)
    except Exception as error:  # Exporters and engines have many kinds of their own.
        log.warning("running in torch, since %s can't: %s", runtime.engine.name, gist(error))
        return Network(forward, replace(runtime, engine=PLAIN_TORCH))
    return with_passes(passes, runtime)


def compile_network(recipe: Recipe, runtime: Runtime) -> Network | None:
    """Hand a `compilable` network to the runtime's engine. None if it declines, or fails."""
    try:
        forward = runtime.engine.compile(recipe, runtime)
    except ModelError:  # The weights are at fault, so no other engine would do better.
        raise
    except Exception as error:  # Converters and engines have many kinds of their own.
        log.warning("running in torch, since %s can't: %s", runtime.engine.name, gist(error))
        return None
    return Network(forward, runtime, max_batch=1) if forward else None


def with_passes(passes: tuple[Forward, Forward | None], runtime: Runtime) -> Network:
    """The network of an engine's pass, and of its single-threaded one if it has that."""
    forward, single_threaded = passes
    if single_threaded:
        set_torch_threads(1)  # What is left to torch is too small to share out.
    return Network(forward, runtime, single_threaded=single_threaded)
