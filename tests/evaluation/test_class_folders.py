"""A folder's names as true classes, and the accuracies that are measured on them."""

import sys

import numpy as np
import pytest

from tritonpipe import ClassScore, Embedding, ImageLabels, InvalidInput, TritonpipeError
from tritonpipe.evaluation import neighbours
from tritonpipe.evaluation.class_names import ClassNames
from tritonpipe.evaluation.image_accuracy import TopScores, score_rankings, true_ids
from tritonpipe.files.class_folders import read_class_folder

LABELS = {
    0: "tench, Tinca tinca",
    1: "crane",
    2: "crane",
    3: "Cardigan, Cardigan Welsh corgi",
    4: "cardigan",
    5: "carpenter's kit, tool kit",
    6: "café",
    7: "Boeing 747",
    8: "Boeing",
}


def folder_of(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("tench, Tinca tinca/a.jpg", {0}),
        ("TENCH/deeper/a.JPEG", {0}),
        ("tinca_tinca/a.png", {0}),
        ("tench_Tinca_tinca/a.png", {0}),
        ("crane/a.jpg", {1, 2}),
        ("002-crane/a.jpg", {2}),
        ("001.Tench/a.jpg", {0}),
        ("cardigan/a.jpg", {4}),
        ("Cardigan/a.jpg", {3, 4}),
        ("carpenters-kit/a.jpg", {5}),
        ("cafe\u0301/a.jpg", {6}),
        ("2/a.jpg", {2}),
        ("002.jpg", {2}),
        ("002_17.jpg", {2}),
        ("tench.12.jpg", {0}),
        ("tench (2).jpg", {0}),
        ("Boeing 747.jpg", {7}),
        ("Boeing 747_3.jpg", {7}),
        ("Boeing_3.jpg", {8}),
    ],
)
def test_a_name_gives_its_classes(tmp_path, name, ids):
    assert true_ids(read_class_folder(folder_of(tmp_path, name)), LABELS) == [ids]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("crame/a.jpg", 'a.jpg: "crame" names none of .* 9 classes; did you mean "crane"'),
        ("009.jpg", "a class id up to 8"),
        ("IMG_0002.jpg", '"IMG_0002" names none'),
        ("train/crane/a.jpg", '"train" names none'),
        ("2-zebra/a.jpg", '"2-zebra" names none'),
    ],
)
def test_a_name_of_no_class_is_an_error(tmp_path, name, message):
    with pytest.raises(InvalidInput, match=message):
        true_ids(read_class_folder(folder_of(tmp_path, name)), LABELS)


def test_a_number_is_a_label_before_it_is_an_id():
    names = ClassNames({0: "1", 1: "10", 2: "2"})
    assert [names.ids(name) for name in ("1", "002", "10")] == [{0}, {2}, {1}]
    assert names.ids("1_0", "1") == {0}


@pytest.mark.parametrize("first", [0, 1])
def test_wordnet_ids_tell_imagenets_two_cranes_apart(first):
    from torchvision.models import ResNet50_Weights

    categories = ResNet50_Weights.DEFAULT.meta["categories"]
    names = ClassNames({0: "background"} | dict(enumerate(categories, first)))
    given = ("n01440764", "n02012849", "n03126707_12", "n15075141-toilet_tissue")
    assert [names.ids(name) for name in given] == [{first + n} for n in (0, 134, 517, 999)]


def test_wordnet_ids_find_another_tables_labels_by_name():
    names = ClassNames({0: "golf ball", 1: "tench", 2: "n99999999"})
    assert [names.ids(name) for name in ("n03445777", "n01440764", "n99999999")] == [{0}, {1}, {2}]
    with pytest.raises(InvalidInput, match="names none"):
        ClassNames({index: str(index) for index in range(1000)}).ids("n01440764")


def test_wordnet_ids_without_timm_say_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm.data.imagenet_info", None)
    with pytest.raises(TritonpipeError, match=r"WordNet ids .*\[stages\]"):
        ClassNames(LABELS).ids("n01440764")


def test_linked_classes_count_and_hidden_files_do_not(tmp_path):
    folder_of(tmp_path, "all/b/1.jpg", "few/a/1.jpg", "few/a/._1.jpg", "few/.c/1.jpg", "few/a.txt")
    (tmp_path / "few" / "b").symlink_to(tmp_path / "all" / "b")
    assert [picture.name for picture in read_class_folder(tmp_path / "few")] == ["a", "b"]


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a/1.jpg", "stray.jpg"], "such as stray.jpg"), (["a/notes.txt"], "no pictures in")],
)
def test_a_folder_that_gives_no_truth_is_refused(tmp_path, names, message):
    with pytest.raises(InvalidInput, match=message):
        read_class_folder(folder_of(tmp_path, *names))


def test_top_accuracies_go_by_class_id_and_leave_out_failures():
    ranked = ImageLabels(tuple(ClassScore("crane", 0.1, class_id) for class_id in range(6)))
    scores = score_rankings([{0}, {4}, {5}, {0, 9}, {0}], [*[ranked] * 4, None])
    assert scores == TopScores(4, 2, 0.5, 3, 0.75, ambiguous=1)


@pytest.mark.parametrize("at_once", [12, 2**24])
def test_each_picture_is_judged_by_the_nearest_other_by_angle(monkeypatch, at_once):
    monkeypatch.setattr(neighbours, "_MOST_SIMILARITIES", at_once)
    angles, lengths = np.radians([0, 10, 80, 95, 100]), np.array([[1], [50], [1], [2], [3]])
    vectors = np.stack([np.cos(angles), np.sin(angles)], axis=1) * lengths
    scores = neighbours.score_neighbours("aabbca", [*map(Embedding, vectors), None])
    # The second b is nearest to c, which is alone in its class.
    assert scores == neighbours.NeighbourScores(4, 3, 0.75, classes=3, alone=1)


@pytest.mark.parametrize("classes", ["aaa", "abc"])
def test_classes_that_would_fix_the_accuracy_are_refused(classes):
    with pytest.raises(InvalidInput, match="needs two classes or more"):
        neighbours.check_classes(classes)
