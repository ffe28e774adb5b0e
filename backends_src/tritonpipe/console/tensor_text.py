"""Parses text that a user typed into a tensor of the shape that a model declares."""

import json
import math
import re

import numpy as np
from tritonclient.utils import triton_to_np_dtype

from tritonpipe.contract.tensors import Array, Tensor
from tritonpipe.contract.values import is_blank, quoted
from tritonpipe.errors import InvalidInput

_MOST_FILLED = 2**24


def element_type(tensor: Tensor) -> np.dtype[np.generic]:
    if (found := triton_to_np_dtype(tensor.datatype)) is None:
        raise InvalidInput(f"the console can't send the type {quoted(tensor.datatype)}")
    dtype: np.dtype[np.generic] = np.dtype(found)
    return dtype


def texts(tensor: Tensor, text: str) -> Array:
    """A BYTES tensor: the whole text, or one element per line if the shape needs several."""
    if is_blank(text):
        raise InvalidInput("type a text")
    several = math.prod(map(abs, tensor.dims)) > 1
    items = text.splitlines() if several else [text]
    return _reshaped(np.array(items, dtype=object), tensor.dims, "lines")


def numbers(tensor: Tensor, text: str) -> Array:
    """A numeric tensor from nested JSON lists, a flat row of numbers, or one number to fill it."""
    values = np.array(_parsed(text), dtype=object)
    if not text.strip():
        raise InvalidInput("type some numbers")
    array = np.array([_element(tensor, value) for value in values.flat], element_type(tensor))
    if values.ndim > 1:
        shape = (1,) * (len(tensor.dims) - values.ndim) + values.shape
        if len(shape) != len(tensor.dims) or any(
            dim not in (-1, given) for dim, given in zip(tensor.dims, shape, strict=True)
        ):
            raise InvalidInput(f"expected the shape {list(tensor.dims)}, got {list(values.shape)}")
        return array.reshape(shape)
    if array.size == 1 and (count := math.prod(map(abs, tensor.dims))) <= _MOST_FILLED:
        array = array.repeat(count)
    return _reshaped(array, tensor.dims, "numbers")


def _parsed(text: str) -> object:
    if not text.lstrip().startswith("["):
        return [_word(word) for word in re.split(r"[\s,;]+", text) if word]
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"expected numbers, or JSON lists of them: {error}") from None


def _word(word: str) -> object:
    for read in (int, float):
        try:
            return read(word)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(word.lower(), word)


def _element(tensor: Tensor, value: object) -> int | float:
    if isinstance(value, list):
        raise InvalidInput("the lists differ in length")
    if not isinstance(value, int | float):
        raise InvalidInput(f"expected a number, got {quoted(value)}")
    dtype = element_type(tensor)
    if dtype.kind == "b":
        fits = value in (0, 1)
    elif dtype.kind in "iu":
        limits = np.iinfo(dtype.name)
        fits = limits.min <= value <= limits.max and value == int(value)
    else:
        fits = abs(value) <= float(np.finfo(dtype.name if dtype.kind == "f" else "float32").max)
    if not fits:
        raise InvalidInput(f"{tensor.datatype} can't hold {quoted(value)}")
    return value


def _reshaped(flat: Array, dims: tuple[int, ...], noun: str) -> Array:
    """Reshape to `dims`. The last dynamic dimension takes what is left over; any others are 1."""
    shape = list(map(abs, dims))
    fixed = math.prod(shape)
    if -1 in dims and fixed:
        shape[max(place for place, dim in enumerate(dims) if dim == -1)] = flat.size // fixed
    if math.prod(shape) != flat.size:
        amount = f"a multiple of {fixed}" if -1 in dims else fixed
        raise InvalidInput(f"the shape {list(dims)} takes {amount} {noun}, got {flat.size}")
    return flat.reshape(shape)
