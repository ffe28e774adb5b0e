"""Builds a starting JSON body for the Raw request tab, and sends the edited one."""

import base64
import io
import json
import math
from contextlib import suppress

from PIL import Image

from tritonpipe.client.transport import Json
from tritonpipe.console.cancellation import Cancellation
from tritonpipe.console.fields import (
    Kind,
    example,
    example_options,
    example_photos,
    kinds_of,
    layout_of,
)
from tritonpipe.console.http import post_inference
from tritonpipe.console.json_text import pretty, shortened
from tritonpipe.console.model import ServedModel
from tritonpipe.console.status import Status
from tritonpipe.console.target import Target, model_route
from tritonpipe.contract.tensors import Tensor
from tritonpipe.errors import TritonpipeError

_MOST_NUMBERS = 1_300_000  # A 640 by 640 picture. More than that stalls the editor.
_MOST_SHOWN = 500_000
_DYNAMIC_SIDE = 32
_THUMBNAIL = (128, 128)


def starting_body(model: ServedModel) -> str:
    """A request with something in every required input."""
    inputs = [_input(tensor, model) for tensor in model.inputs if tensor not in model.spare_inputs]
    body = {"inputs": inputs, "outputs": [{"name": output.name} for output in model.outputs]}
    options = example_options(model)
    return pretty(body | {"parameters": options} if options else body)


def send_raw(
    target: Target, name: str, version: str, body: str, cancellation: Cancellation | None = None
) -> tuple[str, Status]:
    """Send `body` unchecked, so that the server validates it. Returns the reply and a status."""
    text = ""
    try:
        route, data = model_route(name, version), body.encode(errors="replace")
        reply = post_inference(target, route, data, cancellation=cancellation)
        text = reply.body[: reply.json_length].decode(errors="replace")
        with suppress(ValueError):
            text = pretty(json.loads(text)).encode(errors="backslashreplace").decode()
        status = Status.done(reply.checked().seconds, f"HTTP 200, {len(reply.body):,} bytes.")
    except TritonpipeError as error:
        status = Status.failure(error)
    return shortened(text, _MOST_SHOWN), status


def _input(tensor: Tensor, model: ServedModel) -> Json:
    kind = kinds_of(tensor, model, binary=False)[0]
    shape = tuple(map(abs, tensor.dims))
    if layout := tensor.datatype != "BYTES" and layout_of(tensor.dims):
        sides = (side if side > 0 else _DYNAMIC_SIDE for side in (layout.height, layout.width))
        shape = layout.shape(len(shape), *sides)
    count = math.prod(shape)
    data: list[object]
    if kind is Kind.BASE64:
        data = [_thumbnail()]
    elif kind is Kind.TEXT:
        data = [*example(tensor, model, kind).text.split("\n")[:count]]
    else:
        data = [True if tensor.datatype == "BOOL" else 1] * (count if count <= _MOST_NUMBERS else 0)
    return {"name": tensor.name, "datatype": tensor.datatype, "shape": list(shape), "data": data}


def _thumbnail() -> str:
    photos = example_photos()
    file = io.BytesIO()
    with Image.open(photos[0]) if photos else Image.new("RGB", _THUMBNAIL, "grey") as image:
        image.thumbnail(_THUMBNAIL)
        image.save(file, "JPEG")
    return base64.b64encode(file.getvalue()).decode()
