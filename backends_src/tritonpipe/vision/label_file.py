"""Reads a label file in any of the forms that models come with."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from tritonpipe.contract.values import quoted
from tritonpipe.errors import InvalidInput, blame, gist
from tritonpipe.textfile import read_text
from tritonpipe.vision.coco import COCO80, COCO91, UNUSED
from tritonpipe.vision.label_table import table_labels

BUILT_IN = {"coco80": COCO80, "coco91": COCO91}

_ID = r'"?(?P<id>\d{1,6})(?:\.0+)?(?:[eE]\+00)?"?'
_ID_FIRST = re.compile(_ID + r"(?:\s*[:,;]\s*|\s+)(?P<name>[^\s,;].*?)[\s,;]*")
_ID_LAST = re.compile(r"(?P<name>.+?)\s*[:,;\t]\s*" + _ID + r"[\s,;]*")
_ID_COLUMN = re.compile(r"\d+[,;\t]\D")
_HEADING = r'"?(?:(?:class|category|label|display)[ _]?)?(?:id|index|name|label|class|category)"?'
_HEADER = re.compile(rf"(?:{_HEADING})?[\s,;:]+{_HEADING}[,;]*|sep=.|[\s,;]+", re.IGNORECASE)
# A comment needs the space, because "#" and "#1" may be class names.
_COMMENT = re.compile(r"^(?:#|//) +\S.*", re.MULTILINE)
_STRUCTURED = re.compile(r"""\A\s*(\{|\[\s*["'\]]|\[[^\]\n]*,|- |---\n)|^names\s*:""", re.MULTILINE)
_ITEM = re.compile(r"\bitem\s*:?\s*\{(.*?)\}", re.DOTALL)
_ITEM_FIELD = re.compile(r"""(\w+)\s*:\s*(?:"([^"]*)"|'([^']*)'|(\d+))""")


def load_labels(setting: str, folder: Path) -> tuple[str, ...]:
    """The built-in table of that name, or else the file at that path from `folder`."""
    if built_in := BUILT_IN.get(setting.lower()):
        return built_in
    text = read_text(folder / setting)
    with blame(setting):
        return parse_labels(text)


def parse_labels(text: str) -> tuple[str, ...]:
    """Names by class id, from lines of names or `id name`, a table, JSON, YAML or a label map."""
    text = _COMMENT.sub("", text)
    if text.lstrip().startswith("```"):
        raise InvalidInput("it starts with a Markdown fence; remove the lines with ```")
    if items := _ITEM.findall(text):
        names = _by_id(_label_map_item(item) for item in items)
    else:
        names = _structured(text) if _STRUCTURED.search(text) else _lines(text)
    if not names:
        raise InvalidInput("there are no labels in it")
    return names


def _lines(text: str) -> tuple[str, ...]:
    if (pairs := table_labels(text.split("\n"))) is not None:
        return _by_id(pairs)
    lines = [name for line in text.split("\n") if (name := line.strip())]
    rows = [line for line in lines if not _HEADER.fullmatch(line)]
    if not rows:
        return ()
    if len(lines) == 1 and (";" in lines[0] or not _ID_FIRST.fullmatch(lines[0])):
        # DeepStream writes all names on one line.
        parts = lines[0].split(";" if ";" in lines[0] else ",")
        rows = lines = [name for part in parts if (name := part.strip())]
    for form in (_ID_FIRST, _ID_LAST):
        numbered = [match for row in rows if (match := form.fullmatch(row))]
        # "30 km/h" and "50 km/h" are names. Ids count from 0 or 1, or have a column of their own.
        are_ids = any(int(match["id"]) <= 1 for match in numbered) or all(
            map(_ID_COLUMN.match, rows)
        )
        if 2 * len(numbered) > len(rows) and are_ids:
            if odd := [row for row in rows if not form.fullmatch(row)]:
                raise InvalidInput(
                    f"most lines have a class id and a name, but not {quoted(odd[0])}; "
                    "correct or remove it, or write the names as a JSON list"
                )
            return _by_id((int(match["id"]), _unquoted(match["name"])) for match in numbered)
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
        if not name.strip():
            raise InvalidInput(f"class id {class_id} has an empty name")
        if int(class_id) in names:
            raise InvalidInput(f"class id {class_id} is there twice")
        # Join the surrogate pairs of JSON escapes, such as an emoji's, which YAML leaves apart.
        names[int(class_id)] = name.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return tuple(names.get(i, UNUSED) for i in range(max(names, default=-1) + 1))
