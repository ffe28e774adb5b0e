"""Builds a config from its syntax tree, reporting each wrong field and carrying on past it."""

from collections.abc import Sequence
from typing import Any

from google.protobuf import text_format

from tritonpipe.contract.values import nearest, quoted
from tritonpipe.repository.check.problem import Finding, Route, Severity, suggestion
from tritonpipe.repository.check.syntax_tree import Node
from tritonpipe.repository.protobuf import pb

_NEWER_FIELDS = ("model_metrics", "max_inflight_requests")
_TYPE_SPELLINGS = {"FLOAT": "FP32", "FLOAT32": "FP32", "FLOAT16": "FP16", "BYTES": "STRING"}


class ParsedConfig:
    def __init__(self, entries: Sequence[Node]) -> None:
        self.config = pb.ModelConfig()
        self.findings: list[Finding] = []
        self.unread: set[Route] = set()
        """Fields whose value was refused. Their absence is not a second problem."""
        self._lines: dict[Route, int] = {}
        self._fill(self.config, entries, ())

    def line(self, route: Route) -> int:
        """The line of the field at `route`, or of its nearest parent."""
        known = (route[:length] for length in range(len(route), 0, -1))
        return next((self._lines[part] for part in known if part in self._lines), 1)

    def _fill(self, message: Any, entries: Sequence[Node], route: Route) -> None:
        for entry in entries:
            if (field := self._field(message, entry)) is None:
                continue
            here = (*route, field.name)
            if fault := self._clash(message, field, entry, here) or _wrong_form(field, entry):
                self._report(entry, *fault)
                self.unread.add(here)
                continue
            self._lines.setdefault(here, entry.line)
            if isinstance(entry.value, str):
                self._set(message, field, entry, here)
            elif field.message_type.GetOptions().map_entry:
                self._put(getattr(message, field.name), entry, entry.value, here)
            elif field.is_repeated:
                items = getattr(message, field.name)
                self._lines[here := (*here, len(items))] = entry.line
                self._fill(items.add(), entry.value, here)
            else:
                getattr(message, field.name).SetInParent()
                self._fill(getattr(message, field.name), entry.value, here)

    def _field(self, message: Any, entry: Node) -> Any:
        """A misspelt field is read as the one that was meant, which spares follow-on errors."""
        fields = message.DESCRIPTOR.fields_by_name
        if entry.name in _NEWER_FIELDS:
            cause = f"the embedded Triton is too old for {entry.name}"
            self._report(entry, cause, "remove it, or serve from a container", "warning")
        if entry.name in fields:
            return fields[entry.name]
        fix = suggestion(entry.name, fields)
        if entry.name in pb.ModelConfig.DESCRIPTOR.fields_by_name:
            fix = "it belongs at the top level; is a } missing above?"
        self._report(entry, f"unknown field {quoted(entry.name)}", fix)
        meant = fields.get(nearest(entry.name, fields, at_least=0.75) or "")
        return meant if meant and not _wrong_form(meant, entry) else None

    def _clash(self, message: Any, field: Any, entry: Node, at: Route) -> tuple[str, str] | None:
        other = field.containing_oneof and message.WhichOneof(field.containing_oneof.name)
        if other and other != field.name:
            return f"both {other} and {field.name} are set", "keep one of them"
        if not field.is_repeated and any(field is given for given, _ in message.ListFields()):
            return f"{field.name} is set twice, first on line {self._lines[at]}", "keep one"
        return None

    def _set(self, message: Any, field: Any, entry: Node, route: Route) -> None:
        try:
            text_format.Merge(f"{field.name}: {entry.value}", message)
        except (text_format.ParseError, ValueError):
            value = str(entry.value)
            self._report(entry, f"{field.name} can't be {value[:80]}", _expected(field, value))
            self.unread.add(route)

    def _put(self, table: Any, entry: Node, inner: Sequence[Node], route: Route) -> None:
        pair = table.GetEntryClass()()
        self._fill(pair, inner, (*route, -entry.line))
        if pair.key in table:
            cause = f"{route[-1]} has the key {quoted(pair.key)} twice, and only the last counts"
            self._report(entry, cause, "keep one", "warning")
        self._lines[*route, pair.key] = entry.line
        if isinstance(pair.value, str):
            table[pair.key] = pair.value
        else:
            table[pair.key].CopyFrom(pair.value)

    def _report(self, entry: Node, cause: str, fix: str, severity: Severity = "error") -> None:
        self.findings.append(Finding((), cause, fix, severity, entry.line))


def _wrong_form(field: Any, entry: Node) -> tuple[str, str] | None:
    if entry.in_list and not field.is_repeated:
        return f"{field.name} takes one value, not a list", "remove the [ ]"
    if field.message_type and isinstance(entry.value, str):
        first = field.message_type.fields[0].name if field.message_type.fields else ""
        return f"{field.name} takes a block", f"write `{field.name} {{ {first}… }}`"
    if not field.message_type and not isinstance(entry.value, str):
        return f"{field.name} takes a value, not a block", f"write `{field.name}: VALUE`"
    return None


def _expected(field: Any, value: str) -> str:
    if field.enum_type:
        word = value.strip("\"'").upper().removeprefix("TYPE_")
        names = [name for name in field.enum_type.values_by_name if name != "TYPE_INVALID"]
        prefix = "TYPE_" if field.enum_type.name == "DataType" else ""
        meant = prefix + _TYPE_SPELLINGS.get(word, word)
        return f"write {meant}, with no quotes" if meant in names else suggestion(meant, names)
    if field.type == field.TYPE_STRING:
        return "write it in quotes"
    if field.type == field.TYPE_BOOL:
        return "write true or false"
    return f"write a {'' if field.type == field.TYPE_FLOAT else 'whole '}number in range, unquoted"
