"""What the client needs of a protocol."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from tritonclient.utils import np_to_triton_dtype

from tritonpipe.contract.access import API_KEY_VARIABLE, clean_key
from tritonpipe.contract.settings import LONGEST_TIMEOUT
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import ServerError, Unavailable

Json = dict[str, Any]

CONNECT_SECONDS = 4
# Triton calls these internal errors or unknown models, though a restart or another replica cures
# them. A model has no versions while one of its stages restarts, or while the server stops.
PASSING = re.compile(
    r"Stub process .*is not healthy|Server not ready|server is stopping"
    r"|has no available versions|is not at ready state",
    re.I,
)


class Unreachable(Unavailable):
    """No answer at all, where a busy server would have refused."""


class KeyRefused(ServerError):
    """The server needs an API key, and got none or another."""


class Transport(Protocol):
    """A blocking transport's methods are coroutines too, which never suspend. See `waiting`."""

    async def infer(
        self,
        model: str,
        inputs: Mapping[str, Array],
        parameters: Mapping[str, str],
        outputs: Sequence[str],
        request_id: str = "",
    ) -> dict[str, Array]: ...

    async def ready(self) -> bool: ...

    async def metadata(self, model: str) -> Json: ...

    async def config(self, model: str) -> Json: ...

    async def statistics(self) -> list[Json]: ...

    async def close(self) -> None: ...


def tensors(protocol: Any, inputs: Mapping[str, Array]) -> list[Any]:
    """Arrays as the inputs of `tritonclient.http` or `tritonclient.grpc`."""
    wrapped = []
    for name, array in inputs.items():
        wrapped.append(protocol.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
        wrapped[-1].set_data_from_numpy(array)
    return wrapped


def key_header(name: str, api_key: str | None) -> dict[str, str]:
    return {name: clean_key(api_key)} if api_key else {}


def key_refused(url: str, sent: bool) -> KeyRefused:
    problem = "refused the API key" if sent else "needs an API key"
    return KeyRefused(f"{url} {problem}; give its key with --api-key, or in {API_KEY_VARIABLE}")


def microseconds(timeout: float) -> int:
    """A client's timeout as Triton's request timeout, which drops work that nobody waits for."""
    return math.ceil(min(timeout, LONGEST_TIMEOUT) * 1e6)


def plain_message(message: str) -> str:
    """A stage's own words, less the ensembles that Triton names in front of them."""
    if dead := re.search(r"Stub process '(.+)_\d+_\d+' is not healthy", message):
        return f"the stage {dead[1]} died or hung ({dead[0]})"
    return re.sub(r"^(\[request id: .*?\] |in ensemble '[^']*', )+", "", message)
