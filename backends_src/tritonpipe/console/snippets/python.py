"""Writes an inference call as a Python script that uses tritonclient."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from PIL import Image

from tritonpipe.console.call import InferenceCall
from tritonpipe.console.fields import Kind, layout_of
from tritonpipe.console.inputs import IMAGENET_MEAN, IMAGENET_STD, Input, decoded
from tritonpipe.console.snippets import MAX_INLINE_ELEMENTS, FileStore
from tritonpipe.contract.access import API_KEY_HEADER, API_KEY_VARIABLE

_IMPORTS = {
    "base64.": "import base64",
    "os.environ": "import os",
    "ssl.create": "import ssl",
    "Path(": "from pathlib import Path",
    "np.": "import numpy as np",
    "ImageOps.": "from PIL import Image, ImageOps",
    "http.": "from tritonclient import http",
}
_SCALING = {
    Kind.BGR: "data = data[..., ::-1]",
    Kind.UNIT: "data = data / 255",
    Kind.IMAGENET: f"data = (data / 255 - {IMAGENET_MEAN}) / {IMAGENET_STD}",
}


def python_snippet(call: InferenceCall, file_store: FileStore) -> str:
    url = urlsplit(call.target.url)
    secure = _tls_arguments(call.target.authority_file) if url.scheme == "https" else ""
    as_json = "" if call.binary else ", binary_data=False"
    lines = [f"client = http.InferenceServerClient({_string(url.netloc + url.path)}{secure})"]
    lines += ["inputs = []", ""]
    for given in call.inputs:
        name, datatype = _string(given.tensor.name), _string(given.tensor.datatype)
        lines += [
            *_data(given, file_store),
            f"inputs.append(http.InferInput({name}, data.shape, {datatype}))",
            f"inputs[-1].set_data_from_numpy(data{as_json})",
            "",
        ]
    lines += [
        "result = client.infer(",
        *(f"    {argument}," for argument in _arguments(call)),
        ")",
        'for output in result.get_response()["outputs"]:',
        '    print(output["name"], result.as_numpy(output["name"]))',
    ]
    code = "\n".join(lines)
    imports = "\n".join(line for used, line in _IMPORTS.items() if used in code)
    # The blank line at the end closes the loop when this is pasted at Python's prompt.
    return f"{imports}\n\n{code}\n\n"


def _tls_arguments(authority_file: str | None) -> str:
    """Without a context, tritonclient trusts a list of its own, not those that the console does."""
    trusted = f"cafile={_string(authority_file)}" if authority_file else ""
    return f", ssl=True, ssl_context_factory=lambda **_: ssl.create_default_context({trusted})"


def _arguments(call: InferenceCall) -> Iterator[str]:
    yield _string(call.model.name)
    yield "inputs"
    if call.model.version:
        yield f"model_version={_string(call.model.version)}"
    if call.parameters:
        yield f"parameters={json.dumps(dict(call.parameters), ensure_ascii=False)}"
    headers = []
    if not call.binary:
        names = [output.name for output in call.model.outputs]
        yield f"outputs=[http.InferRequestedOutput(name, binary_data=False) for name in {names}]"
        headers.append('"Content-Type": "application/json"')
    if call.target.api_key:
        headers.append(f'"{API_KEY_HEADER}": os.environ["{API_KEY_VARIABLE}"]')
    if headers:
        yield f"headers={{{', '.join(headers)}}}"


def _data(given: Input, file_store: FileStore) -> Iterator[str]:
    """Lines that leave the input's array in `data`."""
    array, kind, file = given.array, given.entry.kind, given.entry.file
    dtype = "object" if array.dtype == object else _string(array.dtype.name)
    if not (kind.is_picture and file):
        yield f"data = {_typed(given, dtype, file_store)}"
    elif given.pixels is not None:
        yield from _pixels(given, _readable(file, file_store))
        yield f"data = data.astype({dtype}).reshape{array.shape}"
    else:
        read = f"Path({_string(file_store.keep(file.name, file.read_bytes()))}).read_bytes()"
        yield f"file = base64.b64encode({read})" if kind is Kind.BASE64 else f"file = {read}"
        if array.dtype == object:
            yield f"data = np.array({'[' * array.ndim}file{']' * array.ndim}, dtype=object)"
        else:
            yield f"data = np.frombuffer(file, np.uint8).reshape({(*array.shape[:-1], -1)})"


def _typed(given: Input, dtype: str, file_store: FileStore) -> str:
    array = given.array
    if array.dtype == object or 0 < array.size <= MAX_INLINE_ELEMENTS:
        return f"np.array({array.tolist()!r}, dtype={dtype})"
    file = io.BytesIO()
    np.save(file, array)
    return f"np.load({_string(file_store.keep(f'{given.tensor.name}.npy', file.getvalue()))})"


def _pixels(given: Input, file: Path) -> Iterator[str]:
    layout = layout_of(given.tensor.dims)
    assert layout and given.pixels is not None
    yield f'image = ImageOps.exif_transpose(Image.open({_string(file)})).convert("RGB")'
    if max(layout.height, layout.width) > 0:
        yield f"image = image.resize({given.pixels.shape[1::-1]}, Image.Resampling.BILINEAR)"
    grey = '.convert("L")' if layout.channels == 1 else ""
    yield f"data = np.asarray(image{grey})"
    if given.entry.kind in _SCALING:
        yield _SCALING[given.entry.kind]
    if layout.channels_first and not grey:
        yield "data = data.transpose(2, 0, 1)"


def _readable(file: Path, file_store: FileStore) -> Path:
    """The picture, in a form that plain Pillow turns into the pixels that we sent."""
    with Image.open(file) as image:
        plain = image.mode in ("RGB", "L") and not image.has_transparency_data
        if plain and image.format in ("JPEG", "MPO", "PNG"):
            return file_store.keep(file.name, file.read_bytes())
    copy = io.BytesIO()
    Image.fromarray(decoded(file)).save(copy, "PNG", compress_level=1)
    return file_store.keep(f"{file.stem}.png", copy.getvalue())


def _string(value: object) -> str:
    return json.dumps(str(value), ensure_ascii=False)
