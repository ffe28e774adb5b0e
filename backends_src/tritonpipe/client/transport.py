"""What the client needs of a protocol."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from tritonclient.utils import np_to_triton_dtype

from tritonpipe.contract.tensors import Array

Json = dict[str, Any]


class Transport(Protocol):
    def infer(
        self,
        model: str,
        inputs: Mapping[str, Array],
        parameters: Mapping[str, str],
        outputs: Sequence[str],
    ) -> dict[str, Array]: ...

    def ready(self) -> bool: ...

    def metadata(self, model: str) -> Json: ...

    def statistics(self) -> list[Json]: ...

    def close(self) -> None: ...


def tensors(protocol: Any, inputs: Mapping[str, Array]) -> list[Any]:
    """Arrays as the inputs of `tritonclient.http` or `tritonclient.grpc`."""
    wrapped = []
    for name, array in inputs.items():
        wrapped.append(protocol.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
        wrapped[-1].set_data_from_numpy(array)
    return wrapped


def without_wrapping(message: str) -> str:
    """A stage's own words, less the ensembles that Triton names in front of them."""
    return re.sub(r"^(\[request id: .*?\] |in ensemble '[^']*', )+", "", message)
