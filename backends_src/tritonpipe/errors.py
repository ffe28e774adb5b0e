"""Every error that tritonpipe raises on purpose. Their messages are written for users."""

from collections.abc import Iterator
from contextlib import contextmanager

LOG_MARK = "[tritonpipe]"
"""Sets the stages' own lines apart in Triton's log."""


class TritonpipeError(Exception):
    """The root of the tree."""


class InvalidInput(TritonpipeError):
    """A request or a user's file is wrong. The server answers INVALID_ARGUMENT (HTTP 400)."""


class ConfigError(TritonpipeError):
    """A spec, a repository, a stage's settings or the installation is wrong."""


class NotInstalled(ConfigError):
    """An optional package is needed."""


class ModelError(TritonpipeError):
    """A model can't be found, read or run."""


class ServerError(TritonpipeError):
    """The server failed to start, or failed a request that was not at fault."""


class Unavailable(ServerError):
    """The server can't be reached, or its queue is full. Trying again may help."""


@contextmanager
def blame(place: str) -> Iterator[None]:
    """Put `place` in front of the message of any of our errors raised inside."""
    try:
        yield
    except TritonpipeError as error:
        raise type(error)(f"{place}: {error}") from error


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise NotInstalled(
            f"{error.name} is not installed; install tritonpipe with its [{extra}] extra"
        ) from error


def gist(error: BaseException) -> str:
    """The first line of another library's error."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__


def last_line(message: str) -> str:
    """The cause, in a traceback or in an error that begins with places in source code."""
    return "".join(message.strip().splitlines()[-1:])
