"""What an engine is. It overrides `accepts`, and those other methods that it has a use for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from torch import Tensor, nn

from tritonpipe.models.sources import Kind, ModelSource
from tritonpipe.networks.conversions import Recipe
from tritonpipe.networks.exported_models import ExportedModel
from tritonpipe.networks.outputs import Forward
from tritonpipe.vision.framing import Size

if TYPE_CHECKING:
    from tritonpipe.networks.runtime import Runtime, Traits

Example = tuple[Sequence[Tensor], int]
"""The inputs for a batch of one, and the largest batch that may come in that shape."""


class Engine(ABC):
    name: ClassVar[str]
    """Shown in the log. The `engine` setting asks for an engine by this name."""
    formats: ClassVar[tuple[Kind, ...]] = ()
    """The kinds of exported file that `open` reads."""
    static_shapes: ClassVar[bool] = False
    """Whether runners should pad their inputs to a few shapes, and `capture` those at load."""

    @abstractmethod
    def accepts(self, traits: Traits, runtime: Runtime) -> bool:
        """Whether this engine is installed, and suits the network, device and precision."""

    def accepts_int8(self, traits: Traits, runtime: Runtime) -> bool:
        """Asked in place of `accepts` for `precision: int8`, which is only for a CPU."""
        return False

    def gpu_problem(self, gpu: int) -> str | None:
        """Why this engine can't run its `formats` on a GPU that torch can use."""
        return None

    def open(self, source: ModelSource, runtime: Runtime) -> ExportedModel:
        """Load a file of one of the `formats`."""
        raise NotImplementedError

    def fuse(self, module: nn.Module, runtime: Runtime) -> None:  # noqa: B027
        """Replace layers of a `fusable` network with faster ones, in place."""

    def quantise(self, module: nn.Module, trial: Callable[[], object]) -> None:
        """Put a `quantisable` network in int8, in place. `trial` runs it once on sample inputs."""
        raise NotImplementedError

    def convert(
        self, forward: Forward, size: Size, weights: Path, runtime: Runtime
    ) -> tuple[Forward, Forward | None]:
        """Take over a `convertible` network. If this raises, the network runs in plain torch.

        Returns the pass. If that runs on the engine's own threads, a single-threaded pass too.
        """
        return forward, None

    def compile(self, recipe: Recipe, runtime: Runtime) -> Forward | None:
        """Take over a `compilable` network, to run one picture at a time, or leave it with None."""
        return None

    def capture(self, forward: Forward, examples: Iterable[Example]) -> tuple[Forward, int]:
        """Prepare for inputs like `examples`. Returns the pass, and how many graphs it holds."""
        return forward, 0
