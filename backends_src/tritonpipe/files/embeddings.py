"""Embeddings as files that `numpy.load` reads, with no pickle."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput

SUFFIXES = (".npz", ".npy")


def as_matrix(vectors: Sequence[Array]) -> Array:
    """FP32 [N,D]."""
    if len(lengths := sorted({len(vector) for vector in vectors})) > 1:
        raise InvalidInput(f"the embeddings differ in length, from {lengths[0]} to {lengths[-1]}")
    return np.array(vectors, np.float32)


def save_embeddings(out: Path, sources: Sequence[Path], vectors: Sequence[Array | None]) -> None:
    """A vector is None where its source failed, and at least one is not.

    A .npz names each row's source, so it leaves those out. A .npy has only the order to go by, so
    they get rows of NaN.
    """
    rows = [row for row, vector in enumerate(vectors) if vector is not None]
    matrix = as_matrix([vector for vector in vectors if vector is not None])
    with out.open("wb") as file:
        if out.suffix.lower() == ".npz":
            np.savez(file, files=[str(sources[row]) for row in rows], embeddings=matrix)
        else:
            every_row = np.full((len(vectors), matrix.shape[1]), np.nan, np.float32)
            every_row[rows] = matrix
            np.save(file, every_row)
