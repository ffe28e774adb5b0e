"""Rewrites what is made from the code: the spec's JSON Schema, and the marked blocks of the docs.

Run it after a change to a setting or to the wiring. A test fails until then.
"""

import json
import re
from pathlib import Path

from tritonpipe.repository.graph import as_mermaid, as_text, diagrams
from tritonpipe.repository.reading import read_repository
from tritonpipe.repository.schema import SCHEMA_NAME, schema_text, spec_schema

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
FIRST = ("task", "model")
KINDS = {"string": "text", "integer": "whole number", "number": "number", "object": "table"}
KINDS["boolean"] = "`true`, `false`"


def generated() -> dict[Path, str]:
    files = {ROOT / SCHEMA_NAME: schema_text()}
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")]):
        if BLOCK.search(text := page.read_text()):
            files[page] = BLOCK.sub(lambda m: f"{m[1]}{block(*m[2].split())}\n{m[3]}", text)
    return files


def block(kind: str, name: str, base: str | None = None) -> str:
    """`graph MODEL`, `mermaid MODEL`, or `keys DEFINITION`, less the keys of any `base`."""
    if kind == "keys":
        definitions = spec_schema()["$defs"]
        return key_table(definitions[name], definitions[base]["properties"] if base else {})
    drawn = diagrams(read_repository(ROOT / "model_repository"), name)
    return (
        f"```mermaid\n{as_mermaid(drawn)}\n```"
        if kind == "mermaid"
        else f"```\n{as_text(drawn)}\n```"
    )


def key_table(definition: dict, shared: dict) -> str:
    rows = ["| Key | Takes | Default | Meaning |", "| --- | --- | --- | --- |"]
    for key in sorted(definition["properties"], key=lambda key: (*FIRST, key).index(key)):
        if key in shared:
            continue
        schema = definition["properties"][key]
        default = "required" if key in definition["required"] else spelt(schema["default"])
        rows.append(f"| `{key}` | {takes(schema)} | {default} | {schema['description']} |")
    return "\n".join(rows)


def spelt(default: object) -> str:
    if default in (None, [], {}):
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def takes(schema: dict) -> str:
    form = schema.get("anyOf", [schema])[0]
    if choices := form.get("enum") or ("const" in form and [form["const"]]):
        return ", ".join(f"`{choice}`" for choice in choices)
    if "maximum" in form:
        return f"{form['minimum']} to {form['maximum']}"
    return KINDS.get(form["type"], "list")


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)
