"""A repository's wiring, as terminal text and as Mermaid. Shapes are the configs' own dims."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tritonpipe.contract.values import unknown
from tritonpipe.errors import ConfigError
from tritonpipe.repository.dataflow import Flow
from tritonpipe.repository.protobuf import datatype_name, pb
from tritonpipe.repository.reading import StoredModel, with_members

_REQUEST, _RESPONSE, _NOWHERE = -1, -2, -3
_OUTSIDE = {_REQUEST: "request", _RESPONSE: "response", _NOWHERE: "nowhere"}


@dataclass(frozen=True)
class Link:
    """An edge: one tensor that goes from one step to another."""

    source: int
    target: int
    name: str
    type_text: str


@dataclass(frozen=True)
class Diagram:
    name: str
    about: str
    steps: dict[int, str]
    """Each step's label by its index, in the order in which the steps can run."""
    links: list[Link]

    def label(self, node: int) -> str:
        return self.steps[node] if node >= 0 else _OUTSIDE[node]


def diagrams(models: Mapping[str, StoredModel], only: str | None = None) -> list[Diagram]:
    """A diagram of each ensemble and each standalone model, or of `only` and those nested in it."""
    if only is not None and only not in models:
        raise ConfigError(unknown("model", only, models))
    chosen = with_members([only], models)[::-1] if only else list(models.values())
    members = {name for model in chosen for name in model.members}
    return [
        _ensemble(model, models) if model.members else _single(model)
        for model in chosen
        if model.members or model.name not in members
    ]


def _single(model: StoredModel) -> Diagram:
    links = [Link(_REQUEST, 0, entry.name, _type_text(entry)) for entry in model.config.input]
    links += [Link(0, _RESPONSE, entry.name, _type_text(entry)) for entry in model.config.output]
    return Diagram(model.name, _about(model), {0: model.name}, links)


def _ensemble(model: StoredModel, models: Mapping[str, StoredModel]) -> Diagram:
    flow = Flow(model.config)
    inputs, outputs = _by_name(model, "input"), _by_name(model, "output")

    def declared(index: int, side: str, name: str) -> Any:
        return _by_name(models.get(flow.steps[index].model_name), side).get(name)

    def links(tensor: str, target: int, own_name: str, reader: Any) -> Iterator[Link]:
        writers = [(_REQUEST, tensor, inputs[tensor])] if tensor in inputs else []
        writers += [
            (i, name, declared(i, "output", name)) for i, name in flow.writers.get(tensor, ())
        ]
        for source, first_name, writer in writers or [(_NOWHERE, tensor, None)]:
            names = " → ".join(dict.fromkeys([first_name, tensor, own_name]))
            yield Link(
                source, target, names, _type_text(writer if writer and writer.dims else reader)
            )

    found: list[Link] = []
    for index in flow.in_order():
        for name, tensor in sorted(flow.steps[index].input_map.items()):
            found += links(tensor, index, name, declared(index, "input", name))
    for tensor, entry in outputs.items():
        found += links(tensor, _RESPONSE, tensor, entry)
    for tensor in (*inputs, *flow.writers):
        if tensor not in flow.readers and tensor not in outputs:
            found += links(tensor, _NOWHERE, tensor, None)
    names = {index: flow.steps[index].model_name for index in flow.in_order()}
    repeated = {name for name in model.members if model.members.count(name) > 1}
    steps = {i: f"{name} (step {i + 1})" if name in repeated else name for i, name in names.items()}
    return Diagram(model.name, _about(model), steps, found)


def _by_name(model: StoredModel | None, side: str) -> dict[str, Any]:
    return {entry.name: entry for entry in getattr(model.config, side)} if model else {}


def _about(model: StoredModel) -> str:
    kind = model.config.backend or model.config.platform or "auto-completed"
    return f"{kind}, max_batch_size {model.config.max_batch_size}"


def _type_text(entry: Any) -> str:
    if entry is None or entry.data_type not in pb.DataType.values()[1:]:
        return "?"
    optional = " optional" if getattr(entry, "optional", False) else ""
    return f"{datatype_name(entry.data_type)} [{','.join(map(str, entry.dims))}]{optional}"


def as_text(drawn: list[Diagram]) -> str:
    return "\n\n".join("\n".join(_text_lines(diagram)) for diagram in drawn)


def _text_lines(diagram: Diagram) -> Iterator[str]:
    yield f"{diagram.name}  ({diagram.about})"
    names = max((len(link.name) for link in diagram.links), default=0)
    width = max((len(link.type_text) for link in diagram.links), default=0)
    nodes = [*diagram.steps, *{link.target: 0 for link in diagram.links if link.target < 0}]
    for node in nodes:
        branch, stem = ("└─►", " ") if node == nodes[-1] else ("├─►", "│")
        yield f"{branch} {diagram.label(node)}"
        for link in diagram.links:
            if link.target == node:
                source = diagram.label(link.source)
                yield f"{stem}     {link.name:{names}}  {link.type_text:{width}}  from {source}"


def as_mermaid(drawn: list[Diagram]) -> str:
    lines = ["flowchart LR"]
    for number, diagram in enumerate(drawn):
        lines.append(f'  subgraph g{number} ["{_escaped(diagram.name)}"]')
        lines.append("    direction LR")
        edges: dict[tuple[int, int], list[str]] = {}
        for link in diagram.links:
            edges.setdefault((link.source, link.target), []).append(f"{link.name} {link.type_text}")
        nodes = dict.fromkeys([*(node for edge in edges for node in edge), *diagram.steps])
        ids = {node: f"g{number}_{_OUTSIDE.get(node, node)}" for node in nodes}
        for node in nodes:
            label = f'["{_escaped(diagram.label(node))}"]'
            lines.append(f"    {ids[node]}{label if node >= 0 else f'({label})'}")
        for (source, target), tensors in edges.items():
            label = "<br>".join(map(_escaped, tensors))
            lines.append(f'    {ids[source]} -->|"{label}"| {ids[target]}')
        lines.append("  end")
    return "\n".join(lines)


def _escaped(text: str) -> str:
    return re.sub(r"[^\w ./,\[\]()→?-]", lambda match: f"#{ord(match[0])};", text)
