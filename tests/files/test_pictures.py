import pytest

from tritonpipe.errors import InvalidInput
from tritonpipe.files.pictures import annotated_paths, find_pictures


def test_a_folder_gives_its_pictures_in_any_case_and_no_hidden_ones(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("b.JPG", "sub/a.heic", "._b.JPG", "notes.txt"):
        (tmp_path / name).touch()
    assert find_pictures([tmp_path]) == [tmp_path / "b.JPG", tmp_path / "sub/a.heic"]


def test_copies_overwrite_neither_each_other_nor_a_source(tmp_path):
    sources = [tmp_path / name for name in ("a.jpg", "x/a.jpg", "a.heic")]
    names = [path.name for path in annotated_paths(sources, tmp_path)]
    assert names == ["a-2.jpg", "a-3.jpg", "a-4.jpg"]
    with pytest.raises(InvalidInput, match="overwrite"):
        annotated_paths(sources[:1], sources[0])
