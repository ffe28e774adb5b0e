"""Embeddings as files that `numpy.load` reads, with no pickle."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from zipfile import ZipFile

import numpy as np

from tritonpipe.contract.results import Result
from tritonpipe.contract.tensors import Array
from tritonpipe.errors import InvalidInput, TritonpipeError
from tritonpipe.files.batches import PICTURE, BatchItem
from tritonpipe.files.outputs import ResultWriter, replacing
from tritonpipe.files.table_writers import table_writer
from tritonpipe.tasks.image_embedding import Embedding

SUFFIXES = (".npz", ".npy")
_FLOAT32 = "<f4"


def as_matrix(vectors: Sequence[Array]) -> Array:
    """FP32 [N,D]."""
    _check_lengths({len(vector) for vector in vectors})
    return np.array(vectors, np.float32)


def embedding_writer(path: Path, header: Mapping[str, str]) -> ResultWriter:
    if path.suffix.lower() in SUFFIXES:
        return NumpyWriter(path)
    return table_writer(path, header, ["embedding"])


class NumpyWriter:
    """Keeps the vectors on disk until `close`, since numpy's header states their number.

    A .npy has only the order to go by, so a failed input gets a row of NaN. A .npz leaves it out,
    and names each row's source: a picture's path in `files`, a text's place among the inputs in
    `rows`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._zipped = path.suffix.lower() == ".npz"
        self._vectors = TemporaryFile(dir=path.resolve().parent)  # noqa: SIM115  Until `close`.
        self._sources: list[object] = []
        self._seen = self._stored = self._width = 0

    def write(self, item: BatchItem, outcome: Result | TritonpipeError) -> None:
        if isinstance(outcome, Embedding):
            self._width = self._width or len(outcome)
            _check_lengths({self._width, len(outcome)})
            self._fill_gap()
            if self._zipped:
                self._sources.append(item.texts.get(PICTURE.role, item.index))
            self._store(outcome.embedding)
        self._seen += 1

    def close(self) -> list[str]:
        with self._vectors:
            if not self._stored:
                return []
            self._fill_gap()
            with replacing(self.path) as draft:
                if self._zipped:
                    self._save_archive(draft)
                else:
                    with draft.open("wb") as file:
                        self._save_matrix(file)
        return []

    def _fill_gap(self) -> None:
        while not self._zipped and self._stored < self._seen:
            self._store(np.full(self._width, np.nan))

    def _store(self, vector: Array) -> None:
        self._vectors.write(vector.astype(_FLOAT32).tobytes())
        self._stored += 1

    def _save_archive(self, path: Path) -> None:
        with ZipFile(path, "w") as archive:
            name = "files" if isinstance(self._sources[0], str) else "rows"
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, np.array(self._sources[: self._stored]))
            with archive.open("embeddings.npy", "w", force_zip64=True) as file:
                self._save_matrix(file)

    def _save_matrix(self, file: IO[bytes]) -> None:
        header = {"descr": _FLOAT32, "fortran_order": False, "shape": (self._stored, self._width)}
        np.lib.format.write_array_header_1_0(file, header)  # type: ignore[no-untyped-call]
        self._vectors.seek(0)
        shutil.copyfileobj(self._vectors, file)


def _check_lengths(lengths: set[int]) -> None:
    if len(lengths) > 1:
        raise InvalidInput(
            f"the embeddings differ in length, from {min(lengths)} to {max(lengths)}"
        )
