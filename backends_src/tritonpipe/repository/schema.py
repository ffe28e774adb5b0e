"""The spec's JSON Schema, from which editors complete and check it."""

import json
from typing import Any

from pydantic.json_schema import models_json_schema

from tritonpipe.contract.settings import AUTO
from tritonpipe.repository.spec import CombinedPipeline, pipeline_type
from tritonpipe.repository.spec_file import VERSION
from tritonpipe.tasks import TASKS

SCHEMA_NAME = "pipelines.schema.json"
_BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}


def spec_schema() -> dict[str, Any]:
    types = {task: pipeline_type(task) for task in TASKS}
    kinds = dict.fromkeys([*types.values(), CombinedPipeline])
    references, shared = models_json_schema([(kind, "validation") for kind in kinds])
    pipeline = references[CombinedPipeline, "validation"]
    # Not oneOf: an editor would then list the complaints of every kind of pipeline.
    for kind in dict.fromkeys(types.values()):
        tasks = [task for task, its_kind in types.items() if its_kind is kind]
        condition = {"properties": {"task": {"enum": tasks}}, "required": ["task"]}
        pipeline = {"if": condition, "then": references[kind, "validation"], "else": pipeline}
    pipeline |= {"type": "object", "properties": {"task": {"enum": list(TASKS)}}}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A tritonpipe spec",
        "type": "object",
        "properties": {
            "version": {"const": VERSION, "description": "The version of this format."},
            "pipelines": {
                "description": "Each pipeline, under the name that clients call it by.",
                "type": "object",
                "minProperties": 1,
                "additionalProperties": pipeline,
            },
        },
        "required": ["pipelines"],
        "additionalProperties": False,
        "$defs": {name: _definition(model) for name, model in _bounds(shared["$defs"]).items()},
    }


def schema_text() -> str:
    return json.dumps(spec_schema(), indent=2) + "\n"


def _bounds(schema: Any) -> Any:
    """pydantic leaves its own name on a bound that follows a validator."""
    if isinstance(schema, dict):
        return {_BOUNDS.get(key, key): _bounds(value) for key, value in schema.items()}
    return [_bounds(value) for value in schema] if isinstance(schema, list) else schema


def _definition(model: dict[str, Any]) -> dict[str, Any]:
    properties = {key: _property(schema) for key, schema in model["properties"].items()}
    return model | {"properties": properties}


def _property(schema: dict[str, Any]) -> dict[str, Any]:
    """Adds what the loader also takes: one value for a list of them, and `auto` for none."""
    notes = {key: schema[key] for key in ("description", "default") if key in schema}
    forms = schema.get("anyOf", [{k: v for k, v in schema.items() if k not in (*notes, "title")}])
    forms = [{"enum": [AUTO, None]} if form == {"type": "null"} else form for form in forms]
    forms += [form["items"] for form in forms if "items" in form and form.get("minItems", 0) < 2]
    return notes | (forms[0] if len(forms) == 1 else {"anyOf": forms})
