"""Converts a form's entries to the tensors of a request."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from tritonpipe.console import tensor_text
from tritonpipe.console.fields import Entry, Kind, Layout, layout_of
from tritonpipe.contract.tensors import TEXT, TEXT_PAIR, Array, Tensor
from tritonpipe.contract.values import is_blank
from tritonpipe.errors import InvalidInput, blame
from tritonpipe.vision.decode import EncodedImage

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Input:
    tensor: Tensor
    entry: Entry
    array: Array
    pixels: Array | None = None
    """RGB [H,W,3] at the size that the model gets, where the console does the decoding."""

    def picture(self) -> Array | None:
        """The pixels of this input, if it is a picture."""
        if self.pixels is not None or not (self.entry.kind.is_picture and self.entry.file):
            return self.pixels
        try:
            return decoded(self.entry.file)
        except InvalidInput:  # The model may read a format that we don't.
            return None


def inputs_from(tensors: Sequence[Tensor], entries: Sequence[Entry]) -> tuple[Input, ...]:
    """An optional input that is empty is left out."""
    inputs = []
    for tensor, entry in zip(tensors, entries, strict=True):
        given = entry.file if entry.kind.is_picture else not is_blank(entry.text)
        if given or not tensor.optional:
            with blame(tensor.name):
                inputs.append(_input(tensor, entry))
    return tuple(inputs)


def paired(*inputs: Input) -> tuple[Input, ...]:
    """A batch with an item for each line of the documents, each with the one query."""
    by_name = {given.tensor.name: given for given in inputs}
    if TEXT_PAIR.name not in by_name:
        raise InvalidInput(f"{TEXT_PAIR.name}: type a text")
    lines = [line for line in by_name[TEXT_PAIR.name].entry.text.split("\n") if not is_blank(line)]
    documents = replace(by_name[TEXT_PAIR.name], array=np.array(lines, dtype=object)[:, None])
    query = by_name[TEXT.name]
    return replace(query, array=query.array.repeat(len(lines), axis=0)), documents


def decoded(file: Path) -> Array:
    return EncodedImage(_read(file)).decode().pixels


def _input(tensor: Tensor, entry: Entry) -> Input:
    if not entry.kind.is_picture:
        read = tensor_text.texts if entry.kind is Kind.TEXT else tensor_text.numbers
        return Input(tensor, entry, read(tensor, entry.text))
    if entry.file is None:
        raise InvalidInput("choose a picture")
    if tensor.datatype != "BYTES" and (layout := layout_of(tensor.dims)):
        image = _sized(Image.fromarray(decoded(entry.file)), layout)
        array = _values(image, layout, entry.kind).astype(tensor_text.element_type(tensor))
        shape = layout.shape(len(tensor.dims), image.height, image.width)
        return Input(tensor, entry, array.reshape(shape), np.asarray(image))
    data = _read(entry.file)
    if tensor.datatype == "UINT8":
        flat = np.frombuffer(data, np.uint8)
    else:
        item = base64.b64encode(data).decode() if entry.kind is Kind.BASE64 else data
        flat = np.array([item], dtype=object)
    return Input(tensor, entry, flat.reshape(((1,) * len(tensor.dims) + flat.shape)[1:]))


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        raise InvalidInput("the console no longer has that file; choose it again") from None


def _sized(image: Image.Image, layout: Layout) -> Image.Image:
    width = layout.width if layout.width > 0 else image.width
    height = layout.height if layout.height > 0 else image.height
    return image.resize((width, height), Image.Resampling.BILINEAR)


def _values(image: Image.Image, layout: Layout, kind: Kind) -> Array:
    values: Array = np.atleast_3d(np.asarray(image.convert("L") if layout.channels == 1 else image))
    if kind is Kind.BGR:
        values = values[..., ::-1]
    elif kind is Kind.UNIT:
        values = values / 255
    elif kind is Kind.IMAGENET:
        values = (values / 255 - IMAGENET_MEAN) / IMAGENET_STD
    return values.transpose(2, 0, 1) if layout.channels_first else values
