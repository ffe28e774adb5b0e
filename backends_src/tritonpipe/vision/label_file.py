"""Reads a label file in any of the forms that models come with."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

from tritonpipe.errors import InvalidInput, gist
from tritonpipe.vision.coco import COCO80, COCO91, UNUSED

BUILT_IN = {"coco80": COCO80, "coco91": COCO91}

_NUMBERED = re.compile(r"([0-9]{1,6})(?:\s*[:,;]\s*|\s+)(\S.*)")
_ITEM = re.compile(r"\bitem\s*:?\s*\{(.*?)\}", re.DOTALL)
_ITEM_FIELD = re.compile(r"""(\w+)\s*:\s*(?:"([^"]*)"|'([^']*)'|(\d+))""")


def parse_labels(text: str) -> tuple[str, ...]:
    """Names by class id, from one name a line, `id name` lines, JSON, YAML or a TF label map."""
    if items := _ITEM.findall(text):
        names = _by_id(_label_map_item(item) for item in items)
    elif re.match(r"\s*(\{|\[\s*[\"'\]])", text) or re.search(r"^names\s*:", text, re.MULTILINE):
        names = _structured(text)
    else:
        names = _lines(text)
    if not names:
        raise InvalidInput("there are no labels in it")
    return names


def _lines(text: str) -> tuple[str, ...]:
    lines = [name for line in text.split("\n") if (name := line.strip())]
    if len(lines) == 1:  # DeepStream writes all names on one line.
        lines = [name for part in lines[0].split(";") if (name := part.strip())]
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    # "30 km/h" and "50 km/h" are names; ids count from 0 or 1.
    if numbered and len(numbered) == len(lines) and min(int(m[1]) for m in numbered) <= 1:
        return _by_id((match[1], _unquoted(match[2])) for match in numbered)
    return tuple(map(_unquoted, lines))


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if re.fullmatch(r'".+"', name) else name


def _structured(text: str) -> tuple[str, ...]:
    try:
        # The base loader keeps every scalar as text, so a class named "no" or "007" stays so.
        data = yaml.load(text.replace("\t", " "), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InvalidInput(f"not valid JSON or YAML: {gist(error)}") from error
    if isinstance(data, dict):
        data = data.get("names", data.get("id2label", data))
    if isinstance(data, list | dict):
        return _by_id(data.items() if isinstance(data, dict) else enumerate(data))
    raise InvalidInput("expected a list of names, or a table from ids to names")


def _label_map_item(item: str) -> tuple[str | None, str | None]:
    fields = {key: "".join(spellings) for key, *spellings in _ITEM_FIELD.findall(item)}
    return fields.get("id"), fields.get("display_name", fields.get("name"))


def _by_id(pairs: Iterable[tuple[Any, Any]]) -> tuple[str, ...]:
    names: dict[int, str] = {}
    for class_id, name in pairs:
        if not re.fullmatch(r"[0-9]{1,6}", str(class_id)) or not isinstance(name, str):
            raise InvalidInput(f"expected a class id and a name, got {class_id} and {name}")
        if int(class_id) in names:
            raise InvalidInput(f"class id {class_id} is there twice")
        # YAML leaves the two halves of an emoji that JSON escaped apart.
        names[int(class_id)] = name.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return tuple(names.get(i, UNUSED) for i in range(max(names, default=-1) + 1))
