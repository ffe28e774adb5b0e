"""Which step of an ensemble writes each tensor, and which steps read it."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from tritonpipe.repository.protobuf import Config


class Port(NamedTuple):
    step: int
    name: str
    """The tensor's name in the step's model, as opposed to its name in the ensemble."""


class Flow:
    def __init__(self, config: Config) -> None:
        self.steps = list(config.ensemble_scheduling.step)
        self.readers: dict[str, list[Port]] = {}
        self.writers: dict[str, list[Port]] = {}
        for index, step in enumerate(self.steps):
            for ports, tensors in ((self.readers, step.input_map), (self.writers, step.output_map)):
                for name, tensor in sorted(tensors.items()):
                    ports.setdefault(tensor, []).append(Port(index, name))

    def needs(self, index: int) -> set[int]:
        """The steps that this one waits for."""
        return self._writing(self.steps[index].input_map.values())

    def upstream(self, tensors: Iterable[str]) -> set[int]:
        """Every step that must run to produce these tensors."""
        found: set[int] = set()
        fresh = self._writing(tensors)
        while fresh:
            found |= fresh
            fresh = {earlier for index in fresh for earlier in self.needs(index)} - found
        return found

    def stalls(self, outputs: Iterable[str], asked: Collection[str]) -> bool:
        """Whether Triton deadlocks on a request for only the `asked` outputs.

        This mirrors how Triton prunes steps: it counts down each step's outputs as they turn out to
        be unwanted, and skips the step at zero. It wrongly counts an output that another step still
        reads, and counts an unwanted input against the first step, so it can skip a step that it
        needs.
        """
        left = [len(step.output_map) for step in self.steps]
        readers = {tensor: {port.step for port in ports} for tensor, ports in self.readers.items()}
        unwanted, skipped = set(outputs) - set(asked), set()
        while unwanted:
            tensors, unwanted = unwanted, set()
            for tensor in tensors:
                index = self.writers[tensor][0].step if tensor in self.writers else 0
                left[index] -= 1
                if left[index] == 0:
                    skipped.add(index)
                    for read in self.steps[index].input_map.values():
                        readers[read].discard(index)
                        unwanted |= set() if readers[read] else {read}
        return not skipped.isdisjoint(self.upstream(asked))

    def in_order(self) -> list[int]:
        """The steps in topological order, as far as cycles allow."""
        order: list[int] = []
        waiting = list(range(len(self.steps)))
        while waiting:
            ready = next((i for i in waiting if self.needs(i).isdisjoint(waiting)), waiting[0])
            waiting.remove(ready)
            order.append(ready)
        return order

    def _writing(self, tensors: Iterable[str]) -> set[int]:
        return {port.step for tensor in tensors for port in self.writers.get(tensor, ())}
