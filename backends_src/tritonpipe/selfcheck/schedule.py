"""Runs the check of each network. Several servers load at once, but one is timed at a time."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import transformers

from tritonpipe.errors import ConfigError, NotInstalled, TritonpipeError, gist
from tritonpipe.machine import cores
from tritonpipe.models.sources import ROOT_VARIABLE
from tritonpipe.networks.runtime import torch_cuda_problem
from tritonpipe.selfcheck import plain_ensemble
from tritonpipe.selfcheck.network_check import NetworkCheck, Outcome
from tritonpipe.server.addresses import Addresses
from tritonpipe.server.serving import ServeOptions, serve_repository
from tritonpipe.server.temp_files import scratch_folder

_BYTES_PER_SERVER = 8 * 2**30


def selfcheck(
    names: Sequence[str], device: str, small: bool, say: Callable[[str], None]
) -> Iterator[Outcome]:
    if device == "cuda" and (problem := torch_cuda_problem(0)):
        raise ConfigError(f"device is cuda, but {problem}")
    os.environ.pop(ROOT_VARIABLE, None)  # Each check's model path is relative to its own folder.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    at_once = max(1, min(cores(), memory // _BYTES_PER_SERVER, 6))
    with scratch_folder() as scratch, _plain_server(scratch / "plain") as plain:
        for first in range(0, len(names), at_once):
            group = names[first : first + at_once]
            say(f"Checking {', '.join(group)}…")
            yield from _run(
                [NetworkCheck(name, scratch / name, device, small) for name in group], plain
            )


@contextmanager
def _plain_server(repository: Path) -> Iterator[Addresses]:
    plain_ensemble.write_repository(repository)
    with serve_repository(repository, ServeOptions(hang_after=0)) as triton:
        yield triton.addresses
        triton.kill()


def _run(checks: list[NetworkCheck], plain: Addresses) -> Iterator[Outcome]:
    with ExitStack() as servers:
        with ThreadPoolExecutor(len(checks)) as pool:
            for check in checks:
                servers.callback(check.stop)
                with warnings.catch_warnings(action="ignore"):  # torch's exporters warn a lot.
                    _attempt(check, check.create)
                pool.submit(_attempt, check, check.start)
        for check in checks:
            _attempt(check, check.measure, plain)
            check.stop()
            yield check.outcome


def _attempt(check: NetworkCheck, step: Callable[..., None], *arguments: object) -> None:
    """Run one step of a check. A failure is recorded, and ends only that check."""
    outcome = check.outcome
    if outcome.error or outcome.skipped:
        return
    try:
        step(*arguments)
    except NotInstalled as error:
        outcome.skipped = str(error)
    except TritonpipeError as error:
        outcome.error = str(error)
    except Exception as error:  # A broken installation can fail in any library, in any way.
        outcome.error = f"{type(error).__name__}: {gist(error)}"
