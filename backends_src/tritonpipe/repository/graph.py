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
    """One tensor on its way from one step to another."""

    source: int
    target: int
    name: str
    form: str


@dataclass(frozen=True)
class Diagram:
    name: str
    about: str
    steps: dict[int, str]
    """In the order in which they can run."""
    links: list[Link]

    def label(self, node: int) -> str:
        return self.steps[node] if node >= 0 else _OUTSIDE[node]


def diagrams(models: Mapping[str, StoredModel], only: str | None = None) -> list[Diagram]:
    """One for each ensemble and each model outside them, or for `only` and those nested in it."""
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
    links = [Link(_REQUEST, 0, entry.name, _form(entry)) for entry in model.config.input]
    links += [Link(0, _RESPONSE, entry.name, _form(entry)) for entry in model.config.output]
    return Diagram(model.name, _about(model), {0: model.name}, links)


def _ensemble(model: StoredModel, models: Mapping[str, StoredModel]) -> Diagram:
    flow = Flow(model.config)
    inputs, outputs = _by_name(model, "input"), _by_name(model, "output")

    def declared(index: int, side: str, name: str) -> Any:
        return _by_name(models.get(flow.steps[index].model_name), side).get(name)

    def links(wire: str, target: int, own_name: str, reader: Any) -> Iterator[Link]:
        writers = [(_REQUEST, wire, inputs[wire])] if wire in inputs else []
        writers += [
            (i, name, declared(i, "output", name)) for i, name in flow.writers.get(wire, ())
        ]
        for source, first_name, writer in writers or [(_NOWHERE, wire, None)]:
            names = " → ".join(dict.fromkeys([first_name, wire, own_name]))
            yield Link(source, target, names, _form(writer if writer and writer.dims else reader))

    found: list[Link] = []
    for index in flow.in_order():
        for name, wire in sorted(flow.steps[index].input_map.items()):
            found += links(wire, index, name, declared(index, "input", name))
    for wire, entry in outputs.items():
        found += links(wire, _RESPONSE, wire, entry)
    for wire in (*inputs, *flow.writers):
        if wire not in flow.readers and wire not in outputs:
            found += links(wire, _NOWHERE, wire, None)
    names = {index: flow.steps[index].model_name for index in flow.in_order()}
    repeated = {name for name in model.members if model.members.count(name) > 1}
    steps = {i: f"{name} (step {i + 1})" if name in repeated else name for i, name in names.items()}
    return Diagram(model.name, _about(model), steps, found)


def _by_name(model: StoredModel | None, side: str) -> dict[str, Any]:
    return {entry.name: entry for entry in getattr(model.config, side)} if model else {}


def _about(model: StoredModel) -> str:
    kind = model.config.backend or model.config.platform or "auto-completed"
    return f"{kind}, max_batch_size {model.config.max_batch_size}"


def _form(entry: Any) -> str:
    if entry is None or entry.data_type not in pb.DataType.values()[1:]:
        return "?"
    optional = " optional" if getattr(entry, "optional", False) else ""
    return f"{datatype_name(entry.data_type)} [{','.join(map(str, entry.dims))}]{optional}"


def as_text(drawn: list[Diagram]) -> str:
    return "\n\n".join("\n".join(_text_lines(diagram)) for diagram in drawn)


def _text_lines(diagram: Diagram) -> Iterator[str]:
    yield f"{diagram.name}  ({diagram.about})"
    names = max((len(link.name) for link in diagram.links), default=0)
    forms = max((len(link.form) for link in diagram.links), default=0)
    nodes = [*diagram.steps, *{link.target: 0 for link in diagram.links if link.target < 0}]
    for node in nodes:
        branch, stem = ("└─►", " ") if node == nodes[-1] else ("├─►", "│")
        yield f"{branch} {diagram.label(node)}"
        for link in diagram.links:
            if link.target == node:
                source = diagram.label(link.source)
                yield f"{stem}     {link.name:{names}}  {link.form:{forms}}  from {source}"


def as_mermaid(drawn: list[Diagram]) -> str:
    lines = ["flowchart LR"]
    for number, diagram in enumerate(drawn):
        lines.append(f'  subgraph g{number} ["{_escaped(diagram.name)}"]')
        lines.append("    direction LR")
        edges: dict[tuple[int, int], list[str]] = {}
        for link in diagram.links:
            edges.setdefault((link.source, link.target), []).append(f"{link.name} {link.form}")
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
