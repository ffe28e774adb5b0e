"""Reads YAML into plain data, and remembers the line of every key."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from tritonpipe.contract.values import quoted
from tritonpipe.errors import ConfigError
from tritonpipe.textfile import read_text

Route = tuple[str | int, ...]


class YamlFile:
    """Scalars stay text, for pydantic to convert: YAML's typing would spoil `no` and `0123`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[Route, int] = {}
        self._checked: set[yaml.Node] = set()
        try:
            self._loader = yaml.SafeLoader(text := read_text(path))
            root = self._loader.get_single_node()
            self.data: Any = root and self._plain(root, ())
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            advice = "; use spaces, not tabs" if "\\t" in str(error.problem) else ""
            if (blank := text.find("\xa0")) >= 0:
                advice += f"; line {text.count(chr(10), 0, blank) + 1} has a no-break space"
            raise ConfigError(f"{path}:{line}: not valid YAML: {error.problem}{advice}") from None
        except (yaml.YAMLError, RecursionError) as error:
            raise ConfigError(f"{path}: not valid YAML: {error}") from None

    def place(self, route: Sequence[str | int]) -> str:
        """`file:line` of the value at `route`, or of its nearest parent."""
        folded = _folded(route)
        known = (folded[:length] for length in range(len(folded), 0, -1))
        return f"{self._path}:{next((self._lines[r] for r in known if r in self._lines), 1)}"

    def _plain(self, node: yaml.Node, route: Route) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else self._text(node)
        if isinstance(node, yaml.MappingNode):
            self._refuse_duplicate_keys(node)
            self._loader.flatten_mapping(node)
            entries = [(self._text(key), key, value) for key, value in node.value]
            return {name: self._child(value, (*route, name), key) for name, key, value in entries}
        return [self._child(item, (*route, i), item) for i, item in enumerate(node.value)]

    def _text(self, node: yaml.Node) -> str:
        # Join the surrogate pairs of escapes, such as an emoji's, which YAML leaves apart.
        with suppress(UnicodeDecodeError):
            if "\0" not in (text := str(node.value)):
                return text.encode("utf-16", "surrogatepass").decode("utf-16")
        raise ConfigError(f"{self._path}:{node.start_mark.line + 1}: an escape here is not text")

    def _child(self, node: yaml.Node, route: Route, marked: yaml.Node) -> Any:
        self._lines[_folded(route)] = marked.start_mark.line + 1
        return self._plain(node, route)

    def _refuse_duplicate_keys(self, node: yaml.MappingNode) -> None:
        if node in self._checked:  # Seen before, through an alias; merged keys may repeat by now.
            return
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value).lower()) in seen:
                line = key.start_mark.line + 1
                raise ConfigError(f"{self._path}:{line}: {quoted(key.value)} is there twice")
            seen.add(name)
        self._checked.add(node)


def _folded(route: Sequence[str | int]) -> Route:
    return tuple(step.lower() if isinstance(step, str) else step for step in route)
