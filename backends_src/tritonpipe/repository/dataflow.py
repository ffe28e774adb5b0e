"""Which step of an ensemble writes each tensor, and which steps read it."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from tritonpipe.repository.protobuf import Config


class Port(NamedTuple):
    step: int
    name: str
    """As the step's model calls the tensor."""


class Flow:
    def __init__(self, config: Config) -> None:
        self.steps = list(config.ensemble_scheduling.step)
        self.readers: dict[str, list[Port]] = {}
        self.writers: dict[str, list[Port]] = {}
        for index, step in enumerate(self.steps):
            for ports, wires in ((self.readers, step.input_map), (self.writers, step.output_map)):
                for name, wire in sorted(wires.items()):
                    ports.setdefault(wire, []).append(Port(index, name))

    def needs(self, index: int) -> set[int]:
        """The steps that this one waits for."""
        return self._writing(self.steps[index].input_map.values())

    def upstream(self, wires: Iterable[str]) -> set[int]:
        """Every step that must run to produce these tensors."""
        found: set[int] = set()
        fresh = self._writing(wires)
        while fresh:
            found |= fresh
            fresh = {earlier for index in fresh for earlier in self.needs(index)} - found
        return found

    def stalls(self, outputs: Iterable[str], asked: Collection[str]) -> bool:
        """Whether Triton, asked for just those of the outputs, skips a step that it needs.

        It counts down each step's outputs as they turn out to be unwanted. It counts an output
        that another step still reads, and it counts an unwanted input against the first step.
        """
        left = [len(step.output_map) for step in self.steps]
        readers = {wire: {port.step for port in ports} for wire, ports in self.readers.items()}
        unwanted, skipped = set(outputs) - set(asked), set()
        while unwanted:
            wires, unwanted = unwanted, set()
            for wire in wires:
                index = self.writers[wire][0].step if wire in self.writers else 0
                left[index] -= 1
                if left[index] == 0:
                    skipped.add(index)
                    for read in self.steps[index].input_map.values():
                        readers[read].discard(index)
                        unwanted |= set() if readers[read] else {read}
        return not skipped.isdisjoint(self.upstream(asked))

    def in_order(self) -> list[int]:
        """Each step after those that it waits for, as far as cycles allow."""
        order: list[int] = []
        waiting = list(range(len(self.steps)))
        while waiting:
            ready = next((i for i in waiting if self.needs(i).isdisjoint(waiting)), waiting[0])
            waiting.remove(ready)
            order.append(ready)
        return order

    def _writing(self, wires: Iterable[str]) -> set[int]:
        return {port.step for wire in wires for port in self.writers.get(wire, ())}
