"""The OpenAPI document: the fixed routes, and one path for each pipeline that is served now."""

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from tritonpipe.client.transport import Json
from tritonpipe.contract import tensors as t
from tritonpipe.contract.access import API_KEY_HEADER
from tritonpipe.rest.catalogue import Member, Pipeline
from tritonpipe.rest.items import OneOrList

_SCHEMAS = "#/components/schemas/{model}"
_UPLOAD = {"type": "string", "format": "binary"}
_KEYS = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": API_KEY_HEADER},
}
_ERRORS = {
    "400": "The input or a parameter is wrong",
    "401": "The API key is missing or wrong",
    "404": "There is no such pipeline",
    "413": "The body, or an item in it, is too large",
    "503": "The server is full, down or restarting; see Retry-After",
}


class _WithVectors(GenerateJsonSchema):
    def is_instance_schema(self, schema: object) -> Json:
        """The only class in results that pydantic does not know is numpy's array."""
        return {"type": "array", "items": {"type": "number"}}


def takes_json(body: type[BaseModel]) -> Json:
    """For the `openapi_extra` of a route that reads its body itself."""
    return {
        "requestBody": {"required": True, **_json_content(body.model_json_schema())},
        "responses": {status: {"description": text} for status, text in _ERRORS.items()},
    }


def document(app: FastAPI, pipelines: Sequence[Pipeline], keyed: bool) -> Json:
    found = get_openapi(title=app.title, version=app.version, routes=app.routes)
    components = found.setdefault("components", {})
    schemas = components.setdefault("schemas", {})
    paths = {f"/pipelines/{it.name}": {"post": _operation(it, schemas)} for it in pipelines}
    found["paths"] = paths | found["paths"]
    if keyed:
        components["securitySchemes"] = _KEYS
        found["security"] = [{name: []} for name in _KEYS]
    return found


def _operation(pipeline: Pipeline, schemas: Json) -> Json:
    """The result types that it refers to are added to `schemas`."""
    results = {member.name: _result(member, schemas) for member in pipeline.members}
    result = results[pipeline.name] if pipeline.kind else _object(results, list(results))
    error = _json_content(_object({"error": {"type": "string"}}, ["error"]))
    options = {
        name: schema
        for member in pipeline.members
        for task in member.tasks
        for name, schema in task.options.model_json_schema()["properties"].items()
    }
    return {
        "operationId": f"pipelines_{pipeline.name}",
        "tags": ["Pipelines"],
        "summary": " and ".join(member.kind.noun for member in pipeline.members).capitalize(),
        "parameters": [{"name": name, "in": "query", "schema": it} for name, it in options.items()],
        "requestBody": {"required": True, "content": _bodies(pipeline)},
        "responses": {
            "200": {
                "description": "The result, or a list of results if a field was a list",
                **_json_content({"anyOf": [result, {"type": "array", "items": result}]}),
            },
            **{status: {"description": text, **error} for status, text in _ERRORS.items()},
        },
    }


def _bodies(pipeline: Pipeline) -> Json:
    """The schema of each media type that the pipeline takes."""
    about = {"file": "A picture; in JSON, as base64"} if pipeline.takes(t.IMAGE) else {}
    if pipeline.takes(t.TEXT):
        first, second = pipeline.pair or ("text", "second text, for a model that takes pairs")
        about |= {"text": f"The {first}", "text_pair": f"The {second}"}
    required = [name for name in about if name != "text_pair" or pipeline.pair]
    one_or_list = TypeAdapter[Any](OneOrList).json_schema()
    in_json = {name: one_or_list | {"description": text} for name, text in about.items()}
    in_form = {name: _UPLOAD if name == "file" else {"type": "string"} for name in about}
    bodies = {
        "multipart/form-data": _object(in_form, required),
        "application/json": _object(in_json, required),
    }
    if required == ["file"]:
        bodies["application/octet-stream"] = _UPLOAD
    if required == ["text"]:
        bodies["text/plain"] = {"type": "string"}
    return {media_type: {"schema": schema} for media_type, schema in bodies.items()}


def _result(member: Member, schemas: Json) -> Json:
    forms = []
    for task in member.tasks:
        # A list of them, because an adapter takes no config for a dataclass itself.
        listed: Any = list[task.result]  # type: ignore[name-defined]
        adapter = TypeAdapter(listed, config=ConfigDict(arbitrary_types_allowed=True))
        schema = adapter.json_schema(ref_template=_SCHEMAS, schema_generator=_WithVectors)
        schemas.update(schema["$defs"])
        forms.append(schema["items"])
    result = forms[0] if len(forms) == 1 else {"anyOf": forms}
    if added := [output["name"] for output in member.step_outputs]:
        outputs = _object({name: {"description": "From a custom step"} for name in added}, added)
        return {"allOf": [result, _object({"outputs": outputs}, ["outputs"])]}
    return result


def _object(properties: Json, required: list[str]) -> Json:
    return {"type": "object", "properties": properties, "required": required}


def _json_content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}
