from pathlib import Path

import numpy as np
import pytest

from tritonpipe import InvalidInput
from tritonpipe.files.embeddings import save_embeddings

SOURCES = [Path("a.jpg"), Path("broken.jpg"), Path("é.jpg")]
VECTORS = [np.array([1, 2]), None, np.array([3, 4])]


def test_an_npz_names_each_row(tmp_path):
    save_embeddings(tmp_path / "out.NPZ", SOURCES, VECTORS)
    with np.load(tmp_path / "out.NPZ") as saved:
        assert saved["files"].tolist() == ["a.jpg", "é.jpg"]
        assert saved["embeddings"].tolist() == [[1, 2], [3, 4]]
        assert saved["embeddings"].dtype == np.float32


def test_an_npy_keeps_a_row_for_a_source_that_failed(tmp_path):
    save_embeddings(tmp_path / "out.npy", SOURCES, VECTORS)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), [[1, 2], [np.nan] * 2, [3, 4]])


def test_vectors_of_different_lengths_leave_the_file_alone(tmp_path):
    with pytest.raises(InvalidInput, match="differ in length, from 1 to 2"):
        save_embeddings(tmp_path / "out.npy", SOURCES[:2], [np.ones(2), np.ones(1)])
    assert not (tmp_path / "out.npy").exists()
