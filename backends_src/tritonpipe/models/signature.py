"""Finds an exported network's inputs and outputs, by a trial run in a child process.

The child keeps torch out of the CPU stages, and a corrupt file's crash out of Triton. The result is
cached, because every stage of the pipeline needs it.
"""

import hashlib
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import IO

from pydantic import TypeAdapter, ValidationError

from tritonpipe.contract.settings import DetectorModel
from tritonpipe.errors import ModelError, last_line
from tritonpipe.machine import cache_folder
from tritonpipe.models.families import FAMILIES, RAW
from tritonpipe.models.layouts import Output
from tritonpipe.models.scaling import Quantisation, Scaling
from tritonpipe.models.sources import ModelSource
from tritonpipe.models.ultralytics import Export
from tritonpipe.vision.framing import Size


@dataclass(frozen=True)
class TrialRun:
    size: Size
    outputs: tuple[Output, ...]


@dataclass(frozen=True)
class Signature:
    trials: tuple[TrialRun, ...]
    """One trial run for each input size that worked."""
    any_size: bool
    channels_last: bool
    takes_bytes: bool
    fixed_batch: int | None
    max_batch: int | None
    unbatched: tuple[str, ...]
    """Outputs with no batch dimension, such as anchors."""
    labels: tuple[str, ...] | None
    channels: int = 3
    """3 for colour, or 1 for grey."""
    export: Export = field(default_factory=Export)
    scaling: Scaling | None = None
    """The normalisation that the file asks for, of real values."""
    quantisation: Quantisation | None = None
    """What the bytes of a uint8 input stand for, if the file says."""


SIGNATURE = TypeAdapter(Signature)
# Part of the cache key. Raise it whenever the probe's result changes.
_PROBE_REVISION = 6


def find_signature(source: ModelSource, settings: DetectorModel) -> Signature:
    """The signature of a detector, at the user's input size or at each family's usual one."""
    return probe_signature(source, _sizes_to_try(settings), given=bool(settings.input_size))


def probe_signature(source: ModelSource, sizes: list[Size], *, given: bool) -> Signature:
    """The file's own size goes before `sizes`, unless they are `given` and it allows others."""
    sides = [f"{size.height},{size.width}" for size in sizes]
    arguments = [source.kind, str(source.path), "given" if given else "usual", *sides]
    status = source.path.stat()
    versions = version("tritonpipe"), _PROBE_REVISION
    identity = (arguments, status.st_size, status.st_ctime_ns, versions)
    name = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        cache = (cache_folder() / f"{name}.json").open("a+")
    except OSError:  # With a read-only cache folder, just probe every time.
        return SIGNATURE.validate_json(_probe(arguments))
    with cache:
        _lock(cache)
        cache.seek(0)
        with suppress(ValidationError):
            return SIGNATURE.validate_json(cache.read())
        found = _probe(arguments)
        cache.truncate(0)
        cache.write(found)
    return SIGNATURE.validate_json(found)


def _lock(file: IO[str]) -> None:
    """Wait for any other stage that is probing the same model."""
    with suppress(ImportError):  # Windows, where only the client runs, has no fcntl.
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX)


def _sizes_to_try(settings: DetectorModel) -> list[Size]:
    if settings.input_size:
        sides = settings.input_size
        return [Size(sides[0], sides[0 if settings.resize == "shortest-side" else -1])]
    families = [family for family in (*FAMILIES, RAW) if settings.head in (None, family.head)]
    return list(dict.fromkeys(family.framing.place(Size(1, 1)).canvas for family in families))


def _probe(arguments: list[str]) -> str:
    command = [sys.executable, "-P", "-W", "ignore", "-m", "tritonpipe.networks.probe", *arguments]
    child = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if child.returncode != 0:
        cause = last_line(child.stderr)
        raise ModelError(cause or f"loading it crashed (status {child.returncode})")
    return child.stdout.splitlines()[-1]
